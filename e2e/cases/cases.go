// Package cases holds small inputs that fail on plain Tekton. Each says how, in its first lines.
package cases

import _ "embed"

// The cases, which the demo and the scenarios share.
var (
	//go:embed shared-claim.yaml
	SharedClaim string
	//go:embed superseded-run.yaml
	SupersededRun string
	//go:embed template-claims.yaml
	TemplateClaims string
	//go:embed flaky-origin.yaml
	FlakyOrigin string
	//go:embed queue.yaml
	Queue string
	//go:embed lock-over-tasks.yaml
	LockOverTasks string
	//go:embed flood.yaml
	Flood string
	// CordonedNode has POOL for the name of a sandbox.Pool.
	//go:embed cordoned-node.yaml
	CordonedNode string
)

// FlakyOriginURL is the address in FlakyOrigin, for its users to replace with a free one.
const FlakyOriginURL = "http://127.0.0.1:18000"
