version: "2"

linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - durationcheck
  - errorlint
  - forcetypeassert
  - gocognit
  - gocritic
  - gosec
  - lll
  - misspell
  - nilerr
  - nilnil
  - noctx
  - nolintlint
  - revive
  - thelper
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    depguard:
      rules:
        imports-point-one-way:
          # The command line is a program like the servers, and runs their admission chain.
          files: ["**/internal/**", "**/api/**", "!**/internal/cli/**", "!$test"]
          deny:
          - {pkg: github.com/tekton-usher/usher/webhook, desc: internal and api are below the servers}
          - {pkg: github.com/tekton-usher/usher/mutators, desc: internal and api are below the servers}
          - {pkg: github.com/tekton-usher/usher/validators, desc: internal and api are below the servers}
          - {pkg: github.com/tekton-usher/usher/controllers, desc: internal and api are below the servers}
          - {pkg: github.com/tekton-usher/usher/certs, desc: internal and api are below the servers}
        decisions-have-no-client:
          files: ["**/internal/affinity/**", "**/internal/scheduler/**", "**/internal/concurrency/**", "**/internal/volumes/**", "**/internal/resolution/**"]
          deny:
          - {pkg: k8s.io/client-go, desc: a decision is a pure function}
          - {pkg: github.com/tekton-usher/usher/internal/cluster, desc: a decision is a pure function}
    errcheck:
      # A failed write to a terminal or a client cannot be reported there, and closing a reader loses nothing.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (io.Closer).Close, (io.ReadCloser).Close, (*os.File).Close, (net.Conn).Close]
    gocognit:
      min-complexity: 25
    lll:
      line-length: 140
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
    # A marker for controller-gen cannot be broken.
    - {source: "^\\s*// \\+kubebuilder:", linters: [lll]}
    # Tests read better with their builders' words unqualified.
    - {path: _test\.go, text: "dot-imports|ST1001"}
    # Tests run their own programs on their own files, and tables are long by nature.
    - {path: _test\.go, linters: [gosec, gocognit]}

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tekton-usher/usher]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
