# Terraform: an apply that is running is never interrupted, and only the newest of those behind it waits.
# Put the label on the Pipeline, and on any run that has it inline or inlined by Pipelines-as-Code.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: terraform
spec:
  selector:
    matchLabels: {example.com/pipeline: terraform-apply}
  groupByParams: [workspace]
  strategy: Queue
  queue:
    maxLength: 1
