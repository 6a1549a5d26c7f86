package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tekton-usher/usher/internal/cli/doctor"
	"github.com/tekton-usher/usher/internal/display"
)

func newDoctor(inspect doctor.InspectCertificate) *cobra.Command {
	var (
		c      connection
		output format
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Look for stuck tasks, leaked claims, lost runs and faults in usher",
		Long: `Look for what usher fixes: tasks that wait for a missing assistant, stuck and orphaned claims,
and runs lost to a transient error. Where usher is installed, check it too.

It changes nothing, and looks at every namespace unless -n names one.
In one namespace it checks what you may read, and says what it has skipped.
It exits 0, or 1 if it found anything, or 2 if it found nothing but a check has failed to run.`,
		Example: `  # Before installing: what would usher fix here?
  usher doctor

  # One namespace, for a script
  usher doctor -n ci -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c.allNamespaces = c.overrides.Context.Namespace == ""
			reader, err := c.open()
			if err != nil {
				return err
			}
			d := &doctor.Doctor{
				Client: reader.Client, Namespace: reader.Namespace, TektonNamespace: reader.TektonNamespace, Inspect: inspect, Now: time.Now(),
			}
			report, err := d.Examine(cmd.Context())
			if err != nil {
				return err
			}
			if output == asText {
				printExamination(newScreen(cmd.OutOrStdout()), report)
			} else if err := output.write(cmd.OutOrStdout(), report); err != nil {
				return err
			}
			summary := display.Count(len(report.Findings), "finding")
			if len(report.Skipped) > 0 {
				summary += ", " + display.Count(len(report.Skipped), "check") + " skipped"
			}
			newScreen(cmd.ErrOrStderr()).linef(plain, "%s", summary)
			switch {
			case slices.ContainsFunc(report.Findings, func(f doctor.Finding) bool { return !f.Unchecked }):
				return errNo
			case len(report.Findings) > 0:
				return errors.New("not every check could be made")
			default:
				return nil
			}
		},
	}
	output.addFlag(cmd)
	c.addFlags(cmd)
	c.addAllNamespaces(cmd)
	return cmd
}

func printExamination(s screen, report *doctor.Report) {
	row := func(style style, verdict, check, text string) {
		s.wrapped(style, fmt.Sprintf("%-5s %-12s ", verdict, check), text)
	}
	for _, fact := range report.Facts {
		row(green, "ok", fact.Check, fact.Text)
	}
	for _, skipped := range report.Skipped {
		row(yellow, "skip", skipped.Check, skipped.Text)
	}
	for _, finding := range report.Findings {
		if row(red, "FOUND", finding.Check, cmp.Or(finding.Object, finding.Problem)); finding.Object != "" {
			row(plain, "", "", finding.Problem)
		}
		if row(plain, "", "", "To do: "+finding.Remedy); finding.Command != "" {
			s.linef(plain, "%21s%s", "", finding.Command) // In one line, to be copied.
		}
	}
}
