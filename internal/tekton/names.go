package tekton

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Labels on an affinity assistant's StatefulSet, pod and claims.
const (
	LabelComponent     = "app.kubernetes.io/component"
	LabelInstance      = "app.kubernetes.io/instance"
	ComponentAssistant = "affinity-assistant"
)

// AssistantName names the assistant of one workspace of a PipelineRun.
func AssistantName(workspace, runName string) string {
	return ComponentAssistant + "-" + shortHash(workspace+runName)
}

// RunAssistantName names a PipelineRun's only assistant in the per-run modes.
func RunAssistantName(runName string) string { return AssistantName("", runName) }

// AssistantPodName names the only pod of an assistant's StatefulSet.
func AssistantPodName(assistant string) string { return assistant + "-0" }

// ClaimName names the claim that Tekton itself creates from a workspace's template.
func ClaimName(template, workspace string, runUID types.UID) string {
	return cmp.Or(template, "pvc") + "-" + shortHash(workspace+string(runUID))
}

// RunAssistantClaimName names the claim that the assistant's StatefulSet creates in the per-run modes.
func RunAssistantClaimName(template, workspace, runName string, runUID types.UID) string {
	base := ClaimName(template, workspace, runUID)
	if len(base) > validation.DNS1123LabelMaxLength {
		suffix := "-" + shortHash(base)
		base = base[:validation.DNS1123LabelMaxLength-len(suffix)] + suffix
	}
	return base + "-" + AssistantPodName(RunAssistantName(runName))
}

func shortHash(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:5])
}
