// Command commandsdoc writes docs/reference/commands.md from the command line's own help.
package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tekton-usher/usher/internal/cli"
)

const header = `# Commands

<!-- Written by make generate. Edit the commands' help in internal/cli. -->

Install the command with ` + "`go install ./cmd/usher`. Linked on `PATH` as `kubectl-usher` or `tkn-usher`" + `, it is a plugin.
Each command takes kubectl's ` + "`--kubeconfig`, `--context`, `-n` and `--as`, and `--tekton-namespace`" + `.

| Exit code | Meaning |
|---|---|
| 0 | The command has found no problem. |
| 1 | A manifest would be refused, the doctor has a finding, or a run could not be changed. |
| 2 | There is no answer: bad usage, input that cannot be read, a cluster that cannot be reached or a missing permission. |
`

var common = []string{"kubeconfig", "context", "namespace", "as", "as-group", "tekton-namespace"}

func main() {
	fmt.Print(header)
	for _, cmd := range cli.NewRoot("usher", nil).Commands() {
		if cmd.Hidden || !cmd.HasAvailableFlags() {
			continue
		}
		text := cmd.Long
		if text == "" {
			text = cmd.Short + "."
		}
		fmt.Printf("\n## usher %s\n\n```\nusher %s\n```\n\n%s\n\n| Flag | Meaning |\n|---|---|\n", cmd.Name(), cmd.Use, text)
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Hidden || slices.Contains(common, flag.Name) {
				return
			}
			value, usage := pflag.UnquoteUsage(flag)
			name := strings.TrimSpace("--" + flag.Name + " " + value)
			if flag.Shorthand != "" {
				name = "-" + flag.Shorthand + ", " + name
			}
			fmt.Printf("| `%s` | %s |\n", strings.ReplaceAll(name, "|", `\|`), strings.ToUpper(usage[:1])+usage[1:])
		})
	}
}
