# What Tekton's resolvers really said. Written by: go test ./e2e -run Classifier -update
- class: Transient
  fault: refused
  message: 'error getting "Http" "test-58/sample-0": error fetching URL: Get "http://127.0.0.1:24122/task.yaml":
    dial tcp 127.0.0.1:24122: connect: connection refused'
  reason: ResolutionFailed
  resolver: http
- class: Transient
  fault: dropped
  message: 'error getting "Http" "test-58/sample-1": error fetching URL: Get "http://127.0.0.1:27491/task.yaml":
    EOF'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "401"
  message: 'error getting "Http" "test-58/sample-2": requested URL ''http://127.0.0.1:26737/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "403"
  message: 'error getting "Http" "test-58/sample-3": requested URL ''http://127.0.0.1:26505/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "404"
  message: 'error getting "Http" "test-58/sample-4": requested URL ''http://127.0.0.1:27851/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "429"
  message: 'error getting "Http" "test-58/sample-5": requested URL ''http://127.0.0.1:28957/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "500"
  message: 'error getting "Http" "test-58/sample-6": requested URL ''http://127.0.0.1:24210/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: "503"
  message: 'error getting "Http" "test-58/sample-7": requested URL ''http://127.0.0.1:28329/task.yaml''
    is not found'
  reason: ResolutionFailed
  resolver: http
- class: Transient
  fault: refused
  message: 'error getting "Hub" "test-58/sample-8": fail to fetch Artifact Hub resource:
    requesting resource from Hub: Get "http://127.0.0.1:21556/api/v1/packages/tekton-task/any/remote":
    dial tcp 127.0.0.1:21556: connect: connection refused'
  reason: ResolutionFailed
  resolver: hub
- class: Transient
  fault: dropped
  message: 'error getting "Hub" "test-58/sample-9": fail to fetch Artifact Hub resource:
    requesting resource from Hub: Get "http://127.0.0.1:29229/api/v1/packages/tekton-task/any/remote":
    EOF'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "401"
  message: 'error getting "Hub" "test-58/sample-10": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:23001/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "403"
  message: 'error getting "Hub" "test-58/sample-11": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:25214/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "404"
  message: 'error getting "Hub" "test-58/sample-12": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:24850/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "429"
  message: 'error getting "Hub" "test-58/sample-13": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:21336/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "500"
  message: 'error getting "Hub" "test-58/sample-14": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:20519/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Ambiguous
  fault: "503"
  message: 'error getting "Hub" "test-58/sample-15": fail to fetch Artifact Hub resource:
    requested resource ''http://127.0.0.1:20383/api/v1/packages/tekton-task/any/remote''
    not found on hub'
  reason: ResolutionFailed
  resolver: hub
- class: Transient
  fault: refused
  message: |-
    error getting "Git" "test-58/sample-16": error resolving repository: git clone error: Cloning into '/tmp/repo-866851830'...
    fatal: unable to access 'http://127.0.0.1:26991/repo/': Failed to connect to 127.0.0.1 port 26991 after 0 ms: Couldn't connect to server: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: dropped
  message: |-
    error getting "Git" "test-58/sample-17": error resolving repository: git clone error: Cloning into '/tmp/repo-503879279'...
    fatal: unable to access 'http://127.0.0.1:26260/repo/': Empty reply from server: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: "401"
  message: 'error getting "Git" "test-58/sample-18": error resolving repository: clone
    error: authentication required'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: "403"
  message: |-
    error getting "Git" "test-58/sample-19": error resolving repository: git clone error: Cloning into '/tmp/repo-353213253'...
    remote: connection refused
    remote: fatal: early EOF
    remote: ; Get "http://x": dial tcp 1.2.3.4:80: connect: connection refused; unexpected status code 503 TOOMANYREQUESTS:
    fatal: unable to access 'http://127.0.0.1:29933/repo/': The requested URL returned error: 403: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: "404"
  message: |-
    error getting "Git" "test-58/sample-20": error resolving repository: git clone error: Cloning into '/tmp/repo-1065824450'...
    remote: connection refused
    remote: fatal: early EOF
    remote: ; Get "http://x": dial tcp 1.2.3.4:80: connect: connection refused; unexpected status code 503 TOOMANYREQUESTS:
    fatal: repository 'http://127.0.0.1:26593/repo/' not found: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: "429"
  message: |-
    error getting "Git" "test-58/sample-21": error resolving repository: git clone error: Cloning into '/tmp/repo-328499113'...
    remote: x509: file does not exist
    remote: fatal: repository not found
    remote: MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
    fatal: unable to access 'http://127.0.0.1:30811/repo/': The requested URL returned error: 429: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: "500"
  message: |-
    error getting "Git" "test-58/sample-22": error resolving repository: git clone error: Cloning into '/tmp/repo-1962684499'...
    remote: x509: file does not exist
    remote: fatal: repository not found
    remote: MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
    fatal: unable to access 'http://127.0.0.1:29080/repo/': The requested URL returned error: 500: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: "503"
  message: |-
    error getting "Git" "test-58/sample-23": error resolving repository: git clone error: Cloning into '/tmp/repo-211648009'...
    remote: x509: file does not exist
    remote: fatal: repository not found
    remote: MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
    fatal: unable to access 'http://127.0.0.1:27119/repo/': The requested URL returned error: 503: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Transient
  fault: refused
  message: 'error getting "bundleresolver" "test-58/sample-24": cannot retrieve the
    oci image: Get "https://127.0.0.1:28419/v2/": dial tcp 127.0.0.1:28419: connect:
    connection refused; Get "http://127.0.0.1:28419/v2/": dial tcp 127.0.0.1:28419:
    connect: connection refused'
  reason: ResolutionFailed
  resolver: bundles
- class: Transient
  fault: dropped
  message: 'error getting "bundleresolver" "test-58/sample-25": cannot retrieve the
    oci image: Get "https://127.0.0.1:20818/v2/": http: server gave HTTP response
    to HTTPS client; Get "http://127.0.0.1:20818/v2/": EOF'
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: "401"
  message: "error getting \"bundleresolver\" \"test-58/sample-26\": cannot retrieve
    the oci image: GET http://127.0.0.1:20690/v2/bundle/manifests/v1: unexpected status
    code 401 Unauthorized: connection refused\nfatal: early EOF\n; Get \"http://x\":
    dial tcp 1.2.3.4:80: connect: connection refused; unexpected status code 503 TOOMANYREQUESTS:
    \n"
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: "403"
  message: "error getting \"bundleresolver\" \"test-58/sample-27\": cannot retrieve
    the oci image: Get \"https://127.0.0.1:26215/v2/\": http: server gave HTTP response
    to HTTPS client; GET http://127.0.0.1:26215/v2/: unexpected status code 403 Forbidden:
    connection refused\nfatal: early EOF\n; Get \"http://x\": dial tcp 1.2.3.4:80:
    connect: connection refused; unexpected status code 503 TOOMANYREQUESTS: \n"
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: "404"
  message: "error getting \"bundleresolver\" \"test-58/sample-28\": cannot retrieve
    the oci image: Get \"https://127.0.0.1:24268/v2/\": http: server gave HTTP response
    to HTTPS client; GET http://127.0.0.1:24268/v2/: unexpected status code 404 Not
    Found: connection refused\nfatal: early EOF\n; Get \"http://x\": dial tcp 1.2.3.4:80:
    connect: connection refused; unexpected status code 503 TOOMANYREQUESTS: \n"
  reason: ResolutionFailed
  resolver: bundles
- class: Transient
  fault: "429"
  message: |
    error getting "bundleresolver" "test-58/sample-29": cannot retrieve the oci image: Get "https://127.0.0.1:22124/v2/": http: server gave HTTP response to HTTPS client; GET http://127.0.0.1:22124/v2/: unexpected status code 429 Too Many Requests: x509: file does not exist
    fatal: repository not found
    MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
  reason: ResolutionFailed
  resolver: bundles
- class: Transient
  fault: "500"
  message: |
    error getting "bundleresolver" "test-58/sample-30": cannot retrieve the oci image: Get "https://127.0.0.1:26218/v2/": http: server gave HTTP response to HTTPS client; GET http://127.0.0.1:26218/v2/: unexpected status code 500 Internal Server Error: x509: file does not exist
    fatal: repository not found
    MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
  reason: ResolutionFailed
  resolver: bundles
- class: Transient
  fault: "503"
  message: |
    error getting "bundleresolver" "test-58/sample-31": cannot retrieve the oci image: Get "https://127.0.0.1:29721/v2/": http: server gave HTTP response to HTTPS client; GET http://127.0.0.1:29721/v2/: unexpected status code 503 Service Unavailable: x509: file does not exist
    fatal: repository not found
    MANIFEST_UNKNOWN: unexpected status code 404 The requested URL returned error: 404
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: untrusted certificate
  message: 'error getting "Http" "test-58/sample-32": error fetching URL: Get "https://127.0.0.1:43123/%!:(MISSING)%!d(MISSING)ial%!t(MISSING)cp%!.(MISSING)3.4:80:%!c(MISSING)onnect:%!c(MISSING)onnection%!r(MISSING)efused":
    tls: failed to verify certificate: x509: certificate signed by unknown authority'
  reason: ResolutionFailed
  resolver: http
- class: Permanent
  fault: untrusted certificate
  message: |-
    error getting "Git" "test-58/sample-33": error resolving repository: git clone error: Cloning into '/tmp/repo-821971721'...
    fatal: unable to access 'https://127.0.0.1:43123/repo/': server certificate verification failed. CAfile: none CRLfile: none: exit status 128
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: wrong digest
  message: 'error getting "Http" "test-58/sample-34": error validating digest: SHA
    mismatch, expected 0000000000000000000000000000000000000000000000000000000000000000,
    got 4a68433985d2f0799b3afe6a2486f3e6f97c1274810bd13faf40c88003fb6899'
  reason: ResolutionFailed
  resolver: http
- class: Ambiguous
  fault: bait in the URL
  message: 'error getting "Http" "test-58/sample-35": requested URL ''http://127.0.0.1:20889/error
    fetching URL: EOF'' is not found'
  reason: ResolutionFailed
  resolver: http
- class: Permanent
  fault: not a URL
  message: 'invalid resource request "test-58/sample-36": cannot parse url connection
    refused: parse "connection refused": invalid URI for request'
  reason: ResolutionFailed
  resolver: http
- class: Permanent
  fault: unknown version
  message: 'error getting "Hub" "test-58/sample-37": no version found for constraint
    >=9'
  reason: ResolutionFailed
  resolver: hub
- class: Permanent
  fault: missing file
  message: 'error getting "Git" "test-58/sample-38": error opening file "fatal: early
    EOF": file does not exist'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: missing branch
  message: 'error getting "Git" "test-58/sample-39": git fetch error: fatal: couldn''t
    find remote ref nothing: exit status 128'
  reason: ResolutionFailed
  resolver: git
- class: Permanent
  fault: unknown tag
  message: 'error getting "bundleresolver" "test-58/sample-40": cannot retrieve the
    oci image: GET http://127.0.0.1:23946/v2/bundle/manifests/UNAVAILABLE: MANIFEST_UNKNOWN:
    Unknown manifest'
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: unknown name
  message: 'error getting "bundleresolver" "test-58/sample-41": could not find object
    in image with kind: task and name: EOF'
  reason: ResolutionFailed
  resolver: bundles
- class: Permanent
  fault: missing task
  message: 'error getting "Cluster" "test-58/sample-42": tasks.tekton.dev "nothing"
    not found'
  reason: ResolutionFailed
  resolver: cluster
