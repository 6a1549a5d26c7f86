# One team submits six builds to a cluster with room for two, and then another team submits one.
# Plain Tekton: all seven run at once. Right: two at a time, and the second team's build takes the first slot that frees.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata: {name: builds}
spec:
  strategy: Queue
  limit: 2
  queue:
    fairShare: {label: team}
---
apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: build
  annotations: {sandbox.usher.tekton.dev/seconds: "3"}
spec:
  tasks:
  - name: build
    taskSpec: {steps: [{name: build, image: busybox, script: sleep 3}]}
---
{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: busy-1, labels: {team: busy}}, spec: {pipelineRef: {name: build}}}
---
{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: busy-2, labels: {team: busy}}, spec: {pipelineRef: {name: build}}}
---
{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: busy-3, labels: {team: busy}}, spec: {pipelineRef: {name: build}}}
---
{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: busy-4, labels: {team: busy}}, spec: {pipelineRef: {name: build}}}
---
{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: busy-5, labels: {team: busy}}, spec: {pipelineRef: {name: build}}}
---
{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: busy-6, labels: {team: busy}}, spec: {pipelineRef: {name: build}}}
---
{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: quiet-1, labels: {team: quiet}}, spec: {pipelineRef: {name: build}}}
