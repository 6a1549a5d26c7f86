# Each run of the pipeline test-matrix has at most two of its tasks going at once.
# Put the label on the Pipeline, and on any run that has it inline or inlined by Pipelines-as-Code.
# Needs Tekton v1.11. While a task waits, the pipeline's timeout goes on counting.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: parallel-tasks
spec:
  runKind: TaskRun
  selector:
    matchLabels: {example.com/pipeline: test-matrix}
  groupBy: [tekton.dev/pipelineRun]
  strategy: Queue
  limit: 2
