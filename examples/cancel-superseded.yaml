# A new push to a pull request, or a /retest of it, cancels its older builds. Their finally tasks still report.
# Pipelines-as-Code sets these labels and annotations; with Triggers, set your own in the TriggerTemplate.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: newest-per-pull-request
spec:
  selector:
    matchExpressions:
    - {key: pipelinesascode.tekton.dev/pull-request, operator: Exists}
    # The main branch's build of a merged commit has the pull request's number too.
    - {key: pipelinesascode.tekton.dev/event-type, operator: NotIn, values: [push]}
  groupBy:
  - pipelinesascode.tekton.dev/repository
  - pipelinesascode.tekton.dev/pull-request
  # One push may start several pipelines, which must not cancel each other.
  - pipelinesascode.tekton.dev/original-prname
  # Only these tell a /retest of that commit from a /retest of the pull request.
  groupByAnnotations:
  - pipelinesascode.tekton.dev/source-repo-url
  - pipelinesascode.tekton.dev/source-branch
  strategy: GracefullyCancel
