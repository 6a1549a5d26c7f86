apiVersion: v2
name: usher
description: Queues Tekton runs, and keeps them from hanging, leaking claims or failing on a transient error
type: application
# "make dist" replaces both with the release's version.
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.30.0-0"
home: https://github.com/tekton-usher/usher
keywords: [tekton, admission, concurrency]
