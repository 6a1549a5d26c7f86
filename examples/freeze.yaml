# No deployment starts from Friday 16:00 to Monday 08:00 in Berlin, or over the year's end. At other times this limits nothing.
# To let one run through: usher release RUN --past cc/freeze
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: freeze
spec:
  selector:
    matchLabels: {example.com/pipeline: deploy}
  strategy: Queue
  message: "No deployments at weekends or over the year's end. Ask in #release."
  pauses:
  - {schedule: "0 16 * * FRI", duration: 64h, timeZone: Europe/Berlin}
  - {from: "2027-12-23T00:00:00Z", until: "2028-01-03T08:00:00Z"}
