package calendar

import (
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tekton-usher/usher/api/v1alpha1"
)

const (
	maxPauses, maxSchedule = 32, 256
	maxDuration            = 366 * 24 * time.Hour
)

// Parse returns every mistake in the pauses, each by its field.
func Parse(pauses []v1alpha1.Pause, path *field.Path) (c Calendar, errs field.ErrorList) {
	switch n := len(pauses); {
	case pauses != nil && n == 0:
		return nil, field.ErrorList{field.Required(path, "list at least one pause, or leave the field out")}
	case n > maxPauses:
		return nil, field.ErrorList{field.TooMany(path, n, maxPauses)}
	}
	for i, written := range pauses {
		parse := parseSingle
		if written.Schedule != "" {
			parse = parseRecurring
		}
		p, mistakes := parse(written, path.Index(i))
		c, errs = append(c, p), append(errs, mistakes...)
	}
	return c, errs
}

const oneForm = "set either schedule and duration, with an optional timeZone, or from and until"

func parseSingle(written v1alpha1.Pause, path *field.Path) (pause, field.ErrorList) {
	switch {
	case written.From == nil || written.Until == nil || written.Duration != nil || written.TimeZone != "":
		return pause{}, field.ErrorList{field.Invalid(path, field.OmitValueType{}, oneForm)}
	case !written.From.Before(written.Until):
		return pause{}, field.ErrorList{field.Invalid(path.Child("until"), written.Until.UTC().Format(time.RFC3339), "must be after from")}
	}
	return pause{window: Window{From: written.From.Time, Until: written.Until.Time}}, nil
}

func parseRecurring(written v1alpha1.Pause, path *field.Path) (p pause, errs field.ErrorList) {
	if written.Duration == nil || written.From != nil || written.Until != nil {
		return p, field.ErrorList{field.Invalid(path, field.OmitValueType{}, oneForm)}
	}
	if p.duration = written.Duration.Duration; p.duration <= 0 || p.duration > maxDuration {
		errs = append(errs, field.Invalid(path.Child("duration"), p.duration.String(), "must be positive, and at most 8784h, which is a year"))
	}
	zone, err := time.LoadLocation(written.TimeZone)
	if err != nil || zone == time.Local {
		errs = append(errs, field.Invalid(path.Child("timeZone"), written.TimeZone, "must be a name in the tz database, such as Europe/Berlin"))
	}
	var mistake string
	if p.schedule, mistake = parseSchedule(written.Schedule); mistake != "" {
		return p, append(errs, field.Invalid(path.Child("schedule"), written.Schedule, mistake))
	}
	p.schedule.Location = zone
	return p, errs
}

func parseSchedule(text string) (_ *cron.SpecSchedule, mistake string) {
	switch {
	case len(text) > maxSchedule:
		return nil, "must have at most 256 characters"
	case strings.Contains(text, "TZ"):
		return nil, "put the zone into timeZone"
	}
	parsed, err := cron.ParseStandard(strings.TrimSpace(text))
	if err != nil {
		return nil, err.Error() + `; a schedule is such as "0 16 * * FRI"`
	}
	schedule, isByTheClock := parsed.(*cron.SpecSchedule)
	beforeALeapYear := time.Date(2023, time.January, 1, 0, 0, 0, 0, time.UTC)
	switch {
	case !isByTheClock:
		return nil, "@every does not say when a pause begins"
	case schedule.Next(beforeALeapYear).IsZero():
		return nil, "there is no such day"
	}
	return schedule, ""
}
