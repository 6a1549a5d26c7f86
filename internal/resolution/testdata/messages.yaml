# What Tekton's resolvers really said. Written by: go test ./e2e -run Classifier -update
- class: Transient
  fault: refused
  message: 'error getting "Http" "test-1/sample-0": error fetching URL: Get "http://127.0.0.1:26618/task.yaml":
    dial tcp 127.0.0.1:26618: connect: connection refused'
  reason: ResolutionFailed
  resolver: http
- class: Transient
  fault: dropped
  message: 'error getting "Http" "test-1/sample-1": error fetching URL: Get "http://127.0.0.1:26222/task.yaml":
    EOF'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "401"
  message: 'error getting "Http" "test-1/sample-2": requested URL ''http://127.0.0.1:22138/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "403"
  message: 'error getting "Http" "test-1/sample-3": requested URL ''http://127.0.0.1:21596/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "404"
  message: 'error getting "Http" "test-1/sample-4": requested URL ''http://127.0.0.1:22300/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "429"
  message: 'error getting "Http" "test-1/sample-5": requested URL ''http://127.0.0.1:28612/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "500"
  message: 'error getting "Http" "test-1/sample-6": requested URL ''http://127.0.0.1:20836/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "503"
  message: 'error getting "Http" "test-1/sample-7": requested URL ''http://127.0.0.1:26275/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Transient
  fault: refused
  message: |-
    error getting "Git" "test-1/sample-8": error resolving repository: git clone error: Cloning into '/tmp/repo-1124184372'...
    fatal: unable to access 'http://127.0.0.1:30340/repo/': Failed to connect to 127.0.0.1 port 30340 after 0 ms: Couldn't connect to server: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: dropped
  message: |-
    error getting "Git" "test-1/sample-9": error resolving repository: git clone error: Cloning into '/tmp/repo-3681598169'...
    fatal: unable to access 'http://127.0.0.1:22961/repo/': Empty reply from server: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: "401"
  message: 'error getting "Git" "test-1/sample-10": error resolving repository: clone
    error: authentication required'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: "403"
  message: |-
    error getting "Git" "test-1/sample-11": error resolving repository: git clone error: Cloning into '/tmp/repo-2951771790'...
    remote: connection refused
    remote: fatal: early EOF
    remote: ; Get "http://x": dial tcp 1.2.3.4:80: connect: connection refused; unexpected status code 503 TOOMANYREQUESTS:
    fatal: unable to access 'http://127.0.0.1:25298/repo/': The requested URL returned error: 403: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: "404"
  message: |-
    error getting "Git" "test-1/sample-12": error resolving repository: git clone error: Cloning into '/tmp/repo-2717512599'...
    remote: connection refused
    remote: fatal: early EOF
    remote: ; Get "http://x": dial tcp 1.2.3.4:80: connect: connection refused; unexpected status code 503 TOOMANYREQUESTS:
    fatal: repository 'http://127.0.0.1:28505/repo/' not found: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: "429"
  message: |-
    error getting "Git" "test-1/sample-13": error resolving repository: git clone error: Cloning into '/tmp/repo-2633773345'...
    remote: x509: file does not exist
    remote: fatal: repository not found
    remote: MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
    fatal: unable to access 'http://127.0.0.1:23909/repo/': The requested URL returned error: 429: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: "500"
  message: |-
    error getting "Git" "test-1/sample-14": error resolving repository: git clone error: Cloning into '/tmp/repo-1688408044'...
    remote: x509: file does not exist
    remote: fatal: repository not found
    remote: MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
    fatal: unable to access 'http://127.0.0.1:21195/repo/': The requested URL returned error: 500: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: "503"
  message: |-
    error getting "Git" "test-1/sample-15": error resolving repository: git clone error: Cloning into '/tmp/repo-3183379599'...
    remote: x509: file does not exist
    remote: fatal: repository not found
    remote: MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
    fatal: unable to access 'http://127.0.0.1:26064/repo/': The requested URL returned error: 503: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: refused
  message: 'error getting "bundleresolver" "test-1/sample-16": cannot retrieve the
    oci image: Get "https://127.0.0.1:24713/v2/": dial tcp 127.0.0.1:24713: connect:
    connection refused; Get "http://127.0.0.1:24713/v2/": dial tcp 127.0.0.1:24713:
    connect: connection refused'
  reason: ResolutionFailed
  resolver: bundles
- class: Transient
  fault: dropped
  message: 'error getting "bundleresolver" "test-1/sample-17": cannot retrieve the
    oci image: Get "https://127.0.0.1:21030/v2/": http: server gave HTTP response
    to HTTPS client; Get "http://127.0.0.1:21030/v2/": EOF'
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: "401"
  message: "error getting \"bundleresolver\" \"test-1/sample-18\": cannot retrieve
    the oci image: GET http://127.0.0.1:28928/v2/bundle/manifests/v1: unexpected status
    code 401 Unauthorized: connection refused\nfatal: early EOF\n; Get \"http://x\":
    dial tcp 1.2.3.4:80: connect: connection refused; unexpected status code 503 TOOMANYREQUESTS:
    \n"
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: "403"
  message: "error getting \"bundleresolver\" \"test-1/sample-19\": cannot retrieve
    the oci image: Get \"https://127.0.0.1:22268/v2/\": http: server gave HTTP response
    to HTTPS client; GET http://127.0.0.1:22268/v2/: unexpected status code 403 Forbidden:
    connection refused\nfatal: early EOF\n; Get \"http://x\": dial tcp 1.2.3.4:80:
    connect: connection refused; unexpected status code 503 TOOMANYREQUESTS: \n"
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: "404"
  message: "error getting \"bundleresolver\" \"test-1/sample-20\": cannot retrieve
    the oci image: Get \"https://127.0.0.1:22179/v2/\": http: server gave HTTP response
    to HTTPS client; GET http://127.0.0.1:22179/v2/: unexpected status code 404 Not
    Found: connection refused\nfatal: early EOF\n; Get \"http://x\": dial tcp 1.2.3.4:80:
    connect: connection refused; unexpected status code 503 TOOMANYREQUESTS: \n"
  reason: ResolutionFailed
  resolver: bundles
- class: Transient
  fault: "429"
  message: |
    error getting "bundleresolver" "test-1/sample-21": cannot retrieve the oci image: Get "https://127.0.0.1:25019/v2/": http: server gave HTTP response to HTTPS client; GET http://127.0.0.1:25019/v2/: unexpected status code 429 Too Many Requests: x509: file does not exist
    fatal: repository not found
    MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
  reason: ResolutionFailed
  resolver: bundles
- class: Transient
  fault: "500"
  message: |
    error getting "bundleresolver" "test-1/sample-22": cannot retrieve the oci image: Get "https://127.0.0.1:23944/v2/": http: server gave HTTP response to HTTPS client; GET http://127.0.0.1:23944/v2/: unexpected status code 500 Internal Server Error: x509: file does not exist
    fatal: repository not found
    MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
  reason: ResolutionFailed
  resolver: bundles
- class: Transient
  fault: "503"
  message: |
    error getting "bundleresolver" "test-1/sample-23": cannot retrieve the oci image: Get "https://127.0.0.1:27934/v2/": http: server gave HTTP response to HTTPS client; GET http://127.0.0.1:27934/v2/: unexpected status code 503 Service Unavailable: x509: file does not exist
    fatal: repository not found
    MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
  reason: ResolutionFailed
  resolver: bundles
- class: Transient
  fault: refused
  message: 'error getting "Hub" "test-1/sample-24": fail to fetch Artifact Hub resource:
    requesting resource from Hub: Get "http://127.0.0.1:21910/api/v1/packages/tekton-task/any/remote":
    dial tcp 127.0.0.1:21910: connect: connection refused'
  reason: ResolutionFailed
  resolver: hub
- class: Transient
  fault: dropped
  message: 'error getting "Hub" "test-1/sample-25": fail to fetch Artifact Hub resource:
    requesting resource from Hub: Get "http://127.0.0.1:27443/api/v1/packages/tekton-task/any/remote":
    EOF'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "401"
  message: 'error getting "Hub" "test-1/sample-26": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:25339/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "403"
  message: 'error getting "Hub" "test-1/sample-27": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:28311/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "404"
  message: 'error getting "Hub" "test-1/sample-28": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:23294/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "429"
  message: 'error getting "Hub" "test-1/sample-29": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:30120/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "500"
  message: 'error getting "Hub" "test-1/sample-30": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:24385/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "503"
  message: 'error getting "Hub" "test-1/sample-31": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:23862/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Permanent
  fault: untrusted certificate
  message: 'error getting "Http" "test-1/sample-32": error fetching URL: Get "https://127.0.0.1:34593/%!:(MISSING)%!d(MISSING)ial%!t(MISSING)cp%!.(MISSING)3.4:80:%!c(MISSING)onnect:%!c(MISSING)onnection%!r(MISSING)efused":
    tls: failed to verify certificate: x509: certificate signed by unknown authority'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: bait in the URL
  message: 'error getting "Http" "test-1/sample-33": requested URL ''http://127.0.0.1:27786/error
    fetching URL: EOF'' is not found'
  reason: ResolutionFailed
  resolver: http
- class: Permanent
  fault: not a URL
  message: 'invalid resource request "test-1/sample-34": cannot parse url connection
    refused: parse "connection refused": invalid URI for request'
  reason: ResolutionFailed
  resolver: http
- class: Permanent
  fault: wrong digest
  message: 'error getting "Http" "test-1/sample-35": error validating digest: SHA
    mismatch, expected 0000000000000000000000000000000000000000000000000000000000000000,
    got 4a68433985d2f0799b3afe6a2486f3e6f97c1274810bd13faf40c88003fb6899'
  reason: ResolutionFailed
  resolver: http
- class: Permanent
  fault: 401 from azure
  message: 'error getting "Git" "test-1/sample-36": couldn''t fetch resource content:
    TF400813: The user is not authorized'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 404 from azure
  message: 'error getting "Git" "test-1/sample-37": couldn''t fetch resource content:
    TF401174: The item could not be found'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 401 from bitbucket
  message: 'error getting "Git" "test-1/sample-38": couldn''t fetch resource content:
    Unauthorized'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 404 from bitbucket
  message: 'error getting "Git" "test-1/sample-39": couldn''t fetch resource content:
    Not Found'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 401 from bitbucketserver
  message: 'error getting "Git" "test-1/sample-40": couldn''t fetch resource content:
    Authentication failed.'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 404 from bitbucketserver
  message: 'error getting "Git" "test-1/sample-41": couldn''t fetch resource content:
    The path "x" does not exist at revision "main"'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 401 from gitea
  message: 'error getting "Git" "test-1/sample-42": failed to create SCM client: user
    does not exist [uid: 0, name: ]'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 404 from gitea
  message: 'error getting "Git" "test-1/sample-43": failed to create SCM client: GetContentsOrList'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 401 from github
  message: 'error getting "Git" "test-1/sample-44": couldn''t fetch resource content:
    Unauthorized'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 404 from github
  message: 'error getting "Git" "test-1/sample-45": couldn''t fetch resource content:
    Not Found'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 401 from gitlab
  message: 'error getting "Git" "test-1/sample-46": couldn''t fetch resource content:
    Unauthorized'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 404 from gitlab
  message: 'error getting "Git" "test-1/sample-47": couldn''t fetch resource content:
    Not Found'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 401 from gogs
  message: 'error getting "Git" "test-1/sample-48": couldn''t fetch resource content:
    Unauthorized'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: 404 from gogs
  message: 'error getting "Git" "test-1/sample-49": couldn''t fetch resource content:
    Not Found'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: untrusted forge
  message: 'error getting "Git" "test-1/sample-50": failed to create SCM client: Get
    "https://127.0.0.1:34593/api/v1/version": tls: failed to verify certificate: x509:
    certificate signed by unknown authority'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: unknown scmType
  message: 'error getting "Git" "test-1/sample-51": failed to create SCM client: unsupported
    $GIT_KIND value: nothing'
  reason: ResolutionFailed
  resolver: git
- class: Ambiguous
  fault: missing Secret
  message: 'error getting "Git" "test-1/sample-52": cannot get API token, secret nothing
    not found in namespace test-1'
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: default hub is down
  message: 'error getting "Hub" "test-1/sample-53": fail to fetch Artifact Hub resource:
    requesting resource from Hub: Get "http://127.0.0.1:9/api/v1/packages/tekton-task/any/remote":
    dial tcp 127.0.0.1:9: connect: connection refused'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: unknown host
  message: |-
    error getting "Git" "test-1/sample-54": error resolving repository: git clone error: Cloning into '/tmp/repo-1569660280'...
    fatal: unable to access 'http://a-label-that-is-too-long-for-any-resolver-to-send-it-to-a-name-server.invalid/repo/': Could not resolve host: a-label-that-is-too-long-for-any-resolver-to-send-it-to-a-name-server.invalid: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Ambiguous
  fault: unknown host
  message: 'error getting "bundleresolver" "test-1/sample-55": cannot retrieve the
    oci image: Get "https://a-label-that-is-too-long-for-any-resolver-to-send-it-to-a-name-server.invalid/v2/":
    dial tcp: lookup a-label-that-is-too-long-for-any-resolver-to-send-it-to-a-name-server.invalid:
    no such host'
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: unknown version
  message: 'error getting "Hub" "test-1/sample-56": no version found for constraint
    >=9'
  reason: ResolutionFailed
  resolver: hub
- class: Permanent
  fault: untrusted certificate
  message: |-
    error getting "Git" "test-1/sample-57": error resolving repository: git clone error: Cloning into '/tmp/repo-1723355985'...
    fatal: unable to access 'https://127.0.0.1:34593/repo/': server certificate verification failed. CAfile: none CRLfile: none: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: missing file
  message: 'error getting "Git" "test-1/sample-58": error opening file "fatal: early
    EOF": file does not exist'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: missing branch
  message: 'error getting "Git" "test-1/sample-59": git fetch error: fatal: couldn''t
    find remote ref nothing: exit status 128'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: missing commit
  message: 'error getting "Git" "test-1/sample-60": git fetch error: fatal: remote
    error: upload-pack: not our ref 1111111111111111111111111111111111111111: exit
    status 128'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: bad reference
  message: 'invalid resource request "test-1/sample-61": invalid bundle reference:
    could not parse reference: 127.0.0.1:29569/Not A Name'
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: untrusted certificate
  message: |
    error getting "bundleresolver" "test-1/sample-62": cannot retrieve the oci image: Get "https://127.0.0.1:34593/v2/": tls: failed to verify certificate: x509: certificate signed by unknown authority; GET http://127.0.0.1:34593/v2/: unexpected status code 400 Bad Request: Client sent an HTTP request to an HTTPS server.
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: unknown tag
  message: 'error getting "bundleresolver" "test-1/sample-63": cannot retrieve the
    oci image: GET http://127.0.0.1:29569/v2/bundle/manifests/UNAVAILABLE: MANIFEST_UNKNOWN:
    Unknown manifest'
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: unknown name
  message: 'error getting "bundleresolver" "test-1/sample-64": could not find object
    in image with kind: task and name: EOF'
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: missing task
  message: 'error getting "Cluster" "test-1/sample-65": tasks.tekton.dev "nothing"
    not found'
  reason: ResolutionFailed
  resolver: cluster
