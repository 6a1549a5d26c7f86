package charts_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/charts/charttest"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/metrics"
)

// describer collects what a registry would export, including vectors that have no series yet.
type describer struct {
	prometheus.Registerer

	names []string
}

var metricName = regexp.MustCompile(`usher_[a-z_]+`)

func (d *describer) MustRegister(collectors ...prometheus.Collector) {
	for _, collector := range collectors {
		descriptions := make(chan *prometheus.Desc, 1)
		collector.Describe(descriptions)
		name := metricName.FindString((<-descriptions).String())
		switch collector.(type) {
		case prometheus.Histogram, *prometheus.HistogramVec:
			name += "_bucket"
		}
		d.names = append(d.names, name)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Must(t, err)
	return string(content)
}

func TestEveryQueryNamesAnExportedMetric(t *testing.T) {
	exported := &describer{}
	metrics.NewWebhook(exported)
	metrics.NewController(exported, 0)
	dashboard := read(t, "usher/files/dashboard.json")
	queries := regexp.MustCompile(`"expr": ?"(\\.|[^"])*`).FindAllString(dashboard+alerts(t, "logLevel=info"), -1)
	if !json.Valid([]byte(dashboard)) || len(queries) == 0 {
		t.Fatal("the dashboard is not JSON, or no query was found")
	}
	for _, query := range queries {
		names := metricName.FindAllString(query, -1)
		if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(exported.names, name) }) {
			t.Errorf("usher does not export what this asks for: %s", query)
		}
	}
	for _, name := range exported.names {
		Contains(t, read(t, "../docs/reference/metrics.md"), strings.TrimSuffix(name, "_bucket"))
	}
}

// alerts returns the rules as JSON, which Prometheus reads too.
func alerts(t *testing.T, values string) string {
	t.Helper()
	type prometheusRule struct {
		Spec json.RawMessage `json:"spec"`
	}
	return string(charttest.Render[prometheusRule](t, "metrics.prometheusRule.enabled=true,"+values, "PrometheusRule")[0].Spec)
}

var alertName = regexp.MustCompile(`"alert":"(\w+)"`)

func promtool(t *testing.T, files map[string]string, args ...string) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	args[len(args)-1] = filepath.Join(dir, args[len(args)-1])
	if output, err := charttest.Tool(t, "promtool", args...); err != nil {
		t.Error(output)
	}
}

func TestEveryAlertFiresAndHasARemedy(t *testing.T) {
	rules, tests := alerts(t, "logLevel=info"), read(t, "testdata/alerts.yaml")
	promtool(t, map[string]string{"rules.yaml": rules, "tests.yaml": tests}, "test", "rules", "tests.yaml")
	for _, match := range alertName.FindAllStringSubmatch(rules, -1) {
		Contains(t, tests, `alertname="`+match[1]+`"`)
		Contains(t, rules, "/docs/reference/alerts.md#"+strings.ToLower(match[1])+`"`)
		Contains(t, read(t, "../docs/reference/alerts.md"), "## "+match[1]+"\n")
	}
}

func TestEveryAlertHasAThresholdInTheValues(t *testing.T) {
	var values struct {
		Metrics struct {
			PrometheusRule struct{ Thresholds map[string]float64 }
		}
	}
	Must(t, yaml.Unmarshal([]byte(read(t, "usher/values.yaml")), &values))
	var changed []string
	for name := range values.Metrics.PrometheusRule.Thresholds {
		changed = append(changed, "metrics.prometheusRule.thresholds."+name+"=4321")
	}
	for _, alert := range alertName.Split(alerts(t, strings.Join(changed, ",")), -1)[1:] {
		Contains(t, regexp.MustCompile(`"summary":"[^"]*"`).ReplaceAllString(alert, ""), "4321")
	}
	Same(t, "the rules after --reuse-values", alerts(t, "metrics.prometheusRule.thresholds=null"), alerts(t, "logLevel=info"))
}

func TestDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	Must(t, json.Unmarshal([]byte(read(t, "usher/files/dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: q%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	promtool(t, map[string]string{"rules.yaml": rules}, "check", "rules", "rules.yaml")
}

func TestSeriesByControlAreBehindAValue(t *testing.T) {
	for values, want := range map[string]bool{
		"logLevel=info": false, "metrics.byControl=null": false, "metrics.byControl.enabled=true": true,
		"metrics.byControl.enabled=true,metrics.byControl.maxSeries=null": true,
	} {
		controller := charttest.Render[appsv1.Deployment](t, values, "Deployment")[1].Spec.Template.Spec.Containers[0]
		Same(t, "whether they are on with "+values, slices.Contains(controller.Args, "--max-control-series=20000"), want)
	}
}
