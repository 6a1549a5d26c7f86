package explain

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/display"
)

// remarkOn says why a control in the files has had no say in any of the runs. That is no fault, if its runs are elsewhere.
func (e *explainer) remarkOn(c controlInput, namespacesOfRuns sets.Set[string], listed string) string {
	switch {
	case c.replacedAt != "":
		return "the one of that name at " + c.replacedAt + " replaces it. If they are not meant for one cluster, leave one out with --exclude"
	case len(e.runs) == 0 || e.matched.Has(e.inForce[c.Control]):
		return ""
	case c.Namespace != "" && !namespacesOfRuns.Has(c.Namespace):
		return fmt.Sprintf("it is left out, since it is in namespace %[1]s and the runs are in %[2]s. "+
			"With -n %[1]s, runs that name none are in %[1]s",
			c.Namespace, listed)
	default:
		return "it selects none of the given runs"
	}
}

func (e *explainer) addRemarks(report *Report, controls []controlInput) {
	const maxListed = 200
	namespaces := sets.New[string]()
	for _, r := range e.runs {
		namespaces.Insert(r.run.Namespace)
	}
	listed := display.Truncate(strings.Join(sets.List(namespaces), ", "), maxListed)
	for i, c := range controls {
		if len(report.Controls[i].Refusals) == 0 || c.replacedAt != "" {
			report.Controls[i].Remark = e.remarkOn(c, namespaces, listed)
		}
	}
	isInReach := func(c controlInput) bool { return c.Namespace == "" || namespaces.Has(c.Namespace) }
	if len(e.runs) > 0 && len(controls) > 0 && !slices.ContainsFunc(controls, isInReach) {
		report.Warnings = append(report.Warnings, fmt.Sprintf("every control in the files is left out, "+
			"since none is in a namespace of the runs: %s. "+
			"Pass -n %s if the runs that name none are meant for that", listed, controls[0].Namespace))
	}
}

// UnusedParams has a remark for each parameter that no object mentions, and that is probably misspelt.
func UnusedParams(objects []manifest.Object, params map[string]string) (remarks []string) {
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if !slices.ContainsFunc(objects, func(o manifest.Object) bool { return bytes.Contains(o.JSON, []byte(name)) }) {
			remarks = append(remarks, "no file has a placeholder for --param "+name)
		}
	}
	return remarks
}
