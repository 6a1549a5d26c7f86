# Each branch deploys one push at a time, in order.
# For a real lock, also label the namespace usher.tekton.dev/strict=true.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: deploy-per-branch
spec:
  selector:
    matchLabels:
      pipelinesascode.tekton.dev/event-type: push
      # The name of the PipelineRun in the repository's .tekton directory.
      pipelinesascode.tekton.dev/original-prname: deploy
  groupBy: [pipelinesascode.tekton.dev/repository]
  # Pipelines-as-Code records the branch only in an annotation.
  groupByAnnotations: [pipelinesascode.tekton.dev/branch]
  strategy: Queue
  queue:
    # No push passes an older one, even while another control blocks that.
    reserveAfter: 0s
