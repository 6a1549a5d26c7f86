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
          files: ["**/internal/{affinity,assume,concurrency,definition,intake,occupancy,peak,plan,quota,resolution,scheduler,volumes,waiting}/**", "!$test"]
          deny:
          - {pkg: k8s.io/client-go, desc: a decision is a pure function}
          - {pkg: k8s.io/apimachinery/pkg/api/errors, desc: a decision is a pure function}
          - {pkg: github.com/tekton-usher/usher/internal/cluster, desc: a decision is a pure function}
          - {pkg: github.com/tekton-usher/usher/internal/kube, desc: a decision is a pure function}
        scheduler-knows-only-tickets:
          files: ["**/internal/scheduler/**", "!$test"]
          list-mode: strict
          allow:
          - $gostd
          - k8s.io/apimachinery/pkg/apis/meta/v1
          - k8s.io/apimachinery/pkg/types
          - k8s.io/apimachinery/pkg/util/sets
          - github.com/tekton-usher/usher/api/v1alpha1
          - github.com/tekton-usher/usher/internal/quota
          - github.com/tekton-usher/usher/internal/times
          - github.com/tekton-usher/usher/internal/units
        tickets-are-made-before-they-are-described:
          files: ["**/internal/{assume,concurrency,definition,intake,occupancy}/**", "!$test"]
          deny:
          - {pkg: github.com/tekton-usher/usher/internal/waiting, desc: no decision depends on its wording}
        intake-is-the-last-step:
          files: ["**/internal/{assume,concurrency,definition,occupancy}/**", "!$test"]
          deny:
          - {pkg: github.com/tekton-usher/usher/internal/intake, desc: intake joins these packages}
        the-common-cluster-links-no-decision:
          files: ["**/internal/cluster/*.go", "**/internal/events/**", "**/certs/**", "!$test"]
          deny:
          - {pkg: github.com/tekton-usher/usher/internal/affinity, desc: put it into that concern's package below cluster}
          - {pkg: github.com/tekton-usher/usher/internal/concurrency, desc: put it into that concern's package below cluster}
          - {pkg: github.com/tekton-usher/usher/internal/intake, desc: put it into that concern's package below cluster}
          - {pkg: github.com/tekton-usher/usher/internal/resolution, desc: put it into that concern's package below cluster}
          - {pkg: github.com/tekton-usher/usher/internal/scheduler, desc: put it into that concern's package below cluster}
          - {pkg: github.com/tekton-usher/usher/internal/volumes, desc: put it into that concern's package below cluster}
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
