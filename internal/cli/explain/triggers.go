package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/manifest"
)

const triggersGroup = "triggers.tekton.dev"

// makesRuns is true of the objects of Tekton Triggers that can have a template in them. Its first releases used Tekton's own group.
func makesRuns(o manifest.Object) bool {
	isInGroup := o.Group() == triggersGroup || o.Group() == v1alpha1.GroupVersion.Group
	return isInGroup && slices.Contains([]string{"TriggerTemplate", "Trigger", "EventListener"}, o.Kind)
}

// isMisspeltTemplate is for an object that makes no runs, and whose group or kind is nearly that of one that does.
func isMisspeltTemplate(o manifest.Object) bool {
	others := []string{"TriggerBinding", "ClusterTriggerBinding", "Interceptor", "ClusterInterceptor"}
	if o.Group() == triggersGroup {
		return !slices.Contains(others, o.Kind) && !strings.HasSuffix(o.Kind, "List")
	}
	return o.Kind == "TriggerTemplate"
}

// templateSpec has both spellings, since Triggers reads it without regard to case.
type templateSpec struct {
	Resources      []jsontext.Value `json:"resourcetemplates"`
	CamelResources []jsontext.Value `json:"resourceTemplates"`
}

type triggerSpec struct {
	Name     string `json:"name"`
	Template struct {
		Spec templateSpec `json:"spec"`
	} `json:"template"`
}

// addTriggers adds the runs in a TriggerTemplate, or in the templates that a Trigger or an EventListener embeds.
func (in *input) addTriggers(o manifest.Object, namespace string) error {
	var object struct {
		Metadata metadata `json:"metadata"`
		Spec     struct {
			templateSpec
			triggerSpec

			Triggers []triggerSpec `json:"triggers"`
		} `json:"spec"`
	}
	if err := o.Decode(&object); err != nil {
		return err
	}
	if o.Kind == "TriggerTemplate" && len(object.Spec.Resources)+len(object.Spec.CamelResources) == 0 {
		in.warnings = append(in.warnings, o.Errorf("/spec", "the TriggerTemplate has no resourcetemplates, so no run was found in it").Error())
	}
	name := object.Metadata.Name
	namespace = cmp.Or(object.Metadata.Namespace, namespace)
	add := func(at string, template templateSpec, listener, trigger string) error {
		by := &creator{name: o.Kind + " " + name, labels: map[string]string{
			triggersGroup + "/eventlistener": listener, triggersGroup + "/trigger": trigger, triggersGroup + "/triggers-eventid": unknown,
		}}
		return cmp.Or(in.addResources(o, at+"/resourcetemplates", template.Resources, namespace, by),
			in.addResources(o, at+"/resourceTemplates", template.CamelResources, namespace, by))
	}
	err := cmp.Or(add("/spec", object.Spec.templateSpec, unknown, unknown),
		add("/spec/template/spec", object.Spec.Template.Spec, unknown, name))
	for i, trigger := range object.Spec.Triggers {
		err = cmp.Or(err, add(fmt.Sprintf("/spec/triggers/%d/template/spec", i), trigger.Template.Spec, name, cmp.Or(trigger.Name, unknown)))
	}
	return err
}

func (in *input) addResources(template manifest.Object, at string, resources []jsontext.Value, namespace string, by *creator) error {
	for i, value := range resources {
		o, err := template.Embedded(jsontext.Pointer(fmt.Sprint(at, "/", i)), value)
		switch {
		case err != nil:
			return err
		case isRun(o):
			in.writtenRuns = append(in.writtenRuns, writtenRun{Object: o, namespace: namespace, trigger: by})
		case o.Kind == "Pipeline" || o.Kind == "Task":
			if err := in.addDefinition(o, namespace); err != nil {
				return err
			}
		case o.Group() == v1alpha1.GroupVersion.Group && !slices.Contains(otherKinds, o.Kind):
			in.warnOfKind(o)
		}
	}
	return nil
}
