package resolution

import "regexp"

// The git resolver fetches with the git program, with go-git before Tekton v1.0, or through a forge's API.
var (
	gitCommand = regexp.MustCompile(`^(?:error resolving repository: )?git (?:clone|fetch) error: `)
	goGit      = regexp.MustCompile(`^(?:clone|unexpected fetch) error: (?:unexpected client error: )?`)
	forgeAPI   = regexp.MustCompile(`^(?:failed to create SCM client|` +
		`couldn't fetch (?:resource content|repository|the commit sha for the ref \S+ in the repo)): `)
)

func diagnoseGit(cause string) diagnosis {
	if output, ok := after(gitCommand, cause); ok {
		return diagnoseGitProgram(output)
	}
	if inner, ok := after(goGit, cause); ok {
		return diagnoseGoGit(inner)
	}
	if inner, ok := after(forgeAPI, cause); ok {
		return diagnoseForge(inner)
	}
	return diagnoseToken(cause)
}

var (
	// Git puts "remote: " before each line from the server, so its own first complaint starts a line.
	gitComplaint = regexp.MustCompile(`(?m)^(?:(?:fatal|error|ssh|fetch-pack|kex_exchange_identification|ERROR): |` +
		`(?:\S+@\S+: )?Permission denied|Host key verification failed).*`)
	gitAccess = regexp.MustCompile(`^fatal: unable to access '.*?': `)

	// Debian's curl has GnuTLS, and the one in Tekton's image has OpenSSL.
	curlWording = newWording(
		`Could not resolve (?:host|proxy)`,
		`The requested URL returned error: `+busyCode+`|CONNECT tunnel failed, response `+busyCode+`|`+
			`Failed to connect to |Could(?:n't| not) connect to server|Empty reply from server|(?:Recv|Send) failure: |`+
			`(?:Operation|Connection|Resolving) timed out|Operation too slow|SSL connection timeout|transfer closed with |end of response with |`+
			`HTTP/2 stream |Error in the HTTP2 framing layer|OpenSSL SSL_(?:connect|read): |`+
			`TLS connect error: error:(?:00000000:|\w+:SSL routines::unexpected eof)|`+
			`GnuTLS recv error|(?:gnutls_handshake\(\)|GnuTLS, handshake) failed: (?:The TLS connection was non-properly|Error in the pu)`,
		`The requested URL returned error: `+finalCode+`|CONNECT tunnel failed, response `+finalCode+`|`+
			`server (?:certificate )?verification failed|SSL certificate|SSL: |error (?:setting certificate|adding trust anchors)|`+
			`Problem with the SSL CA|TLS connect error: error:\w+:SSL routines::(?:wrong version number|packet length too long)|`+
			`(?:gnutls_handshake\(\)|GnuTLS, handshake) failed: An unexpected TLS packet|`+
			`URL rejected|URL using bad|Port number|Maximum \(\d+\) redirects|Protocol "`)
	gitWording = newWording(
		`ssh: Could not resolve hostname |fatal: unable to look up `,
		`error: RPC failed; (?:HTTP `+busyCode+`|curl (?:7|16|18|28|35|52|55|56|92)\b)|error: \d+ bytes of (?:body|length header)|`+
			`fatal: (?:early EOF|[Tt]he remote end hung up unexpectedly|read error: Connection reset|unable to connect to )|`+
			`fetch-pack: unexpected disconnect|kex_exchange_identification: |ssh: connect to host `,
		`fatal: (?:repository '|Authentication failed|could not read (?:Username|Password)|couldn't find remote ref|invalid refspec|`+
			`remote error: (?:upload-pack: not our ref|access denied)|'.*' does not appear to be a git repository|dumb http transport|`+
			`unable to update url base|protocol '|unable to find remote helper|transport ')|`+
			`error: (?:Server does not allow request|cannot run ssh|RPC failed; HTTP `+finalCode+`)|`+
			`ERROR: (?:Repository not found|Permission)|(?:\S+@\S+: )?Permission denied|Host key verification failed`)
)

func diagnoseGitProgram(output string) diagnosis {
	complaint := gitComplaint.FindString(output)
	if inner, ok := after(gitAccess, complaint); ok {
		return curlWording.diagnose(inner)
	}
	return gitWording.diagnose(complaint)
}

var (
	goGitStatus = `unexpected requesting ` + quoted + ` status code: `
	goGitBusy   = regexp.MustCompile(`^` + goGitStatus + busyCode)
	goGitFinal  = regexp.MustCompile(`^(?:` + goGitStatus + `|authentication required|authorization failed|repository not found|` +
		`remote repository is empty|couldn't find remote ref|reference not found|malformed refspec|unsupported scheme|invalid auth|` +
		`error creating SSH agent|ssh: handshake failed: (?:ssh: unable to authenticate|knownhosts))`)
)

func diagnoseGoGit(cause string) diagnosis {
	switch {
	case goGitBusy.MatchString(cause):
		return transient
	case goGitFinal.MatchString(cause):
		return permanent
	default:
		return diagnoseGo(cause)
	}
}

var (
	// Gitea's client gives the status only if the answer has no message, and Bitbucket's only for the repository.
	forgeStatus = `(?:unknown API error: |body read on HTTP error |http status )?`
	forgeBusy   = regexp.MustCompile(`^(?:` + busyText + `|` + forgeStatus + busyCode + `)`)
	// GitHub's answer to a spent rate limit is 403, too.
	forgeForbids = regexp.MustCompile(`^(?:Forbidden$|` + forgeStatus + `403\b)`)
	// Gitea, Bitbucket Server and Azure pass on the server's message, and the others the status's name.
	forgeFinal = regexp.MustCompile(`^(?:` + forgeStatus + finalCode + `|` +
		`(?i:Not Found|Unauthorized|Not Authorized|Bad Request|Unprocessable Entity|Gone|Conflict|Method Not Allowed)$|` +
		`The target couldn't be found|GetContentsOrList|(?:object|user|repository) does not exist|token (?:is required|does not have)|` +
		`invalid username, password or token|expect file, got directory|` +
		`(?:The path|Repository|Project|Commit) .* does not exist|Authentication failed|You are not permitted|` +
		`(?:TF401174|TF401175|TF401019|TF200016|TF400813|VS800075):|expected repository in form|` +
		`(?i:unsupported \$GIT_KIND|no git serverURL)|no username supplied)`)
)

func diagnoseForge(cause string) diagnosis {
	switch {
	case forgeBusy.MatchString(cause):
		return transient
	case forgeForbids.MatchString(cause):
		return ambiguous
	case forgeFinal.MatchString(cause):
		return permanent
	default:
		return diagnoseGo(cause)
	}
}
