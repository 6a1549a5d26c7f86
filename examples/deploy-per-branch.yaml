# Each branch deploys one run at a time, in order, whether a push, a Re-run, a /retest or an incoming webhook starts it.
# Give the PipelineRun in .tekton this annotation. Runs that lack it share a lock of their own,
# so a Re-run of a commit from before you added it does not wait for its branch.
#   example.com/branch: "{{ target_branch }}"
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: deploy-per-branch
spec:
  selector:
    # The name of the PipelineRun in the repository's .tekton directory.
    matchLabels: {pipelinesascode.tekton.dev/original-prname: deploy}
  groupBy: [pipelinesascode.tekton.dev/repository]
  # Pipelines-as-Code's own annotation is refs/heads/main for a push, and main for the others.
  groupByAnnotations: [example.com/branch]
  strategy: Queue
  queue:
    # No run passes an older one, even while another control blocks that.
    reserveAfter: 0s
