# One lock over a pipeline's deploy, smoke test and rollback, for each environment. Builds still run side by side.
# An older run keeps its turn while it builds, so it never deploys over a newer one.
# Each of the three tasks needs the parameter environment. Needs Tekton v1.11.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: environment
spec:
  runKind: TaskRun
  selector:
    matchExpressions:
    - {key: tekton.dev/pipelineTask, operator: In, values: [deploy, smoke-test, roll-back]}
  groupByParams: [environment]
  slotPer: PipelineRun
  strategy: Queue
  queue: {reserveAfter: 0s}
