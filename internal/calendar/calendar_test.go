package calendar_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/calendar"
	"github.com/tekton-usher/usher/internal/run/runtest"
)

func TestMain(m *testing.M) { runtest.SeededMain(m, 150, 150) }

func parse(pauses string) (calendar.Calendar, error) {
	var written []v1alpha1.Pause
	if err := yaml.UnmarshalStrict([]byte("["+pauses+"]"), &written); err != nil {
		return nil, err
	}
	c, errs := calendar.Parse(written, field.NewPath("pauses"))
	return c, errs.ToAggregate()
}

const (
	minute  = "2006-01-02 15:04"
	weekend = `{schedule: "0 16 * * FRI", duration: 64h, timeZone: Europe/Berlin}`
	yearEnd = `{from: "2027-12-23T00:00:00Z", until: "2028-01-01T08:00:00Z"}`
	nightly = `{schedule: "30 2 * * *", duration: 20m, timeZone: Europe/Berlin}`
)

// Berlin's clocks go forward on 28 March 2027 at 01:00 UTC, and back on 31 October at 01:00 UTC.
func TestAt(t *testing.T) {
	for name, tc := range map[string]struct{ pauses, now, want string }{
		"before a pause, it is the next":        {weekend, "2027-01-08 14:59", "2027-01-08 15:00 to 2027-01-11 07:00"},
		"its last minute is in it":              {weekend, "2027-01-11 06:59", "2027-01-08 15:00 to 2027-01-11 07:00"},
		"and its end is not":                    {weekend, "2027-01-11 07:00", "2027-01-15 15:00 to 2027-01-18 07:00"},
		"it lasts its duration across a change": {weekend, "2027-03-29 06:30", "2027-03-26 15:00 to 2027-03-29 07:00"},
		"and then begins by the new clock":      {weekend, "2027-03-29 07:00", "2027-04-02 14:00 to 2027-04-05 06:00"},
		"also in the autumn":                    {weekend, "2027-11-01 06:00", "2027-11-05 15:00 to 2027-11-08 07:00"},
		"a start that the clocks skip happens":  {nightly, "2027-03-27 12:00", "2027-03-28 01:30 to 2027-03-28 01:50"},
		"and is found from inside":              {nightly, "2027-03-28 01:40", "2027-03-28 01:30 to 2027-03-28 01:50"},
		"and only on that day":                  {nightly, "2027-03-28 01:50", "2027-03-29 00:30 to 2027-03-29 00:50"},
		"a start that they repeat is repeated":  {nightly, "2027-10-31 00:50", "2027-10-31 01:30 to 2027-10-31 01:50"},
		"the default zone is UTC": {
			`{schedule: "@daily", duration: 1h}`, "2027-06-01 12:00", "2027-06-02 00:00 to 2027-06-02 01:00",
		},
		"pauses that overlap are one": {weekend + "," + yearEnd, "2027-12-23 12:00", "2027-12-23 00:00 to 2028-01-03 07:00"},
		"so are those that touch": {
			`{schedule: "* * * * SAT,SUN", duration: 1m}`, "2027-01-08 12:00", "2027-01-09 00:00 to 2027-01-11 00:00",
		},
		"one that never ends says so": {
			`{schedule: "@hourly", duration: 1h}`, "2027-01-01 00:00", "2027-01-01 00:00 to 2027-07-28 10:00 or later",
		},
		"after the last there is none": {yearEnd, "2028-01-01 08:00", "0001-01-01 00:00 to 0001-01-01 00:00"},
	} {
		c, err := parse(tc.pauses)
		if err != nil {
			t.Fatal(err)
		}
		now, _ := time.Parse(minute, tc.now)
		w := c.At(now)
		if got := w.From.Format(minute) + " to " + w.Until.Format(minute) + map[bool]string{true: " or later"}[w.MayGoOn]; got != tc.want {
			t.Errorf("%s: got %s; want %s", name, got, tc.want)
		}
	}
}

// The other side builds each day's start with time.Date, and knows no cron.
func TestEveryDayHasItsPauseInEveryZone(t *testing.T) {
	changes := map[string][]string{
		"Europe/Berlin": {"2027-03-28", "2027-10-31"}, "America/New_York": {"2027-03-14", "2027-11-07"},
		"America/Santiago": {"2027-04-04", "2027-09-05"}, "Australia/Lord_Howe": {"2027-04-04", "2027-10-03"},
	}
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe"}).Draw(t, "zone")
		zone, _ := time.LoadLocation(name)
		day, _ := time.Parse(time.DateOnly, rapid.SampledFrom(changes[name]).Draw(t, "change"))
		hour, minutes := rapid.SampledFrom([]int{0, 1, 2, 3, 12, 23}).Draw(t, "hour"), rapid.SampledFrom([]int{0, 15, 45}).Draw(t, "minute")
		day = day.AddDate(0, 0, rapid.IntRange(-1, 1).Draw(t, "days"))
		c, err := parse(fmt.Sprintf(`{schedule: "%d %d * * %d", duration: 6h, timeZone: %s}`, minutes, hour, day.Weekday(), name))
		if err != nil {
			t.Fatal(err)
		}
		// Where the time is ambiguous, time.Date may be an hour off either way.
		start := time.Date(day.Year(), day.Month(), day.Day(), hour, minutes, 0, 0, zone)
		for offset, want := range map[time.Duration]bool{-2 * time.Hour: false, 2 * time.Hour: true, 4 * time.Hour: true, 8 * time.Hour: false} {
			if now := start.Add(offset); c.At(now).Contains(now) != want {
				t.Fatalf("%s after %s, the pause is %+v", offset, start, c.At(now))
			}
		}
	})
}

func TestParseNamesEachMistakeByItsField(t *testing.T) {
	for pauses, want := range map[string]string{
		`{schedule: "0 16 * FRI", duration: 1h}`:                        "pauses[0].schedule: Invalid value: \"0 16 * FRI\": expected exactly 5",
		`{schedule: "0 25 * * *", duration: 1h}`:                        "above maximum (23)",
		`{schedule: "0 0 30 2 *", duration: 1h}`:                        "there is no such day",
		`{schedule: "@every 1h", duration: 1h}`:                         "@every does not say when",
		`{schedule: "TZ=UTC", duration: 1h}`:                            "put the zone into timeZone",
		`{schedule: "@daily", duration: 1h, timeZone: Berlin}`:          "pauses[0].timeZone: Invalid value",
		`{schedule: "@daily", duration: 1h, timeZone: Local}`:           "pauses[0].timeZone: Invalid value",
		`{schedule: "@daily", duration: 0s}`:                            "pauses[0].duration: Invalid value",
		`{schedule: "@daily"}`:                                          "set either schedule and duration",
		yearEnd + `, {from: "2027-01-02T00:00:00Z"}`:                    "pauses[1]: Invalid value: set either",
		`{from: "2027-01-02T00:00:00Z", until: "2027-01-01T00:00:00Z"}`: "pauses[0].until: Invalid value",
		strings.Repeat(weekend+",", 32) + weekend:                       "pauses: Too many: 33",
		"": "pauses: Required value",
	} {
		if _, err := parse(pauses); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v; want %s", pauses, err, want)
		}
	}
}

func FuzzSchedule(f *testing.F) {
	f.Add("0 16 * * FRI", "Europe/Berlin")
	f.Add("*/5 1-3 29 FEB ?", "America/Santiago")
	f.Fuzz(func(t *testing.T, schedule, zone string) {
		now := runtest.At(0)
		if c, err := parse(fmt.Sprintf("{schedule: %q, duration: 1h, timeZone: %q}", schedule, zone)); err == nil && !c.At(now).Until.After(now) {
			t.Errorf("the next pause is %+v", c.At(now))
		}
	})
}
