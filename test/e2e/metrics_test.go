//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/test/e2e/lab"
)

var (
	// labelList matches the parts of a query that name labels, but no metric.
	labelList = regexp.MustCompile(`\b(by|on) \([^)]*\)`)
	// selector matches a name with an underscore, and what follows: the bracket of a function, or a metric's labels.
	selector = regexp.MustCompile(`\b([a-z]+_\w+)(\(|\{[^}]*\})?`)
	matcher  = regexp.MustCompile(`(\w+)(=|!=|=~)"`)
)

// wantChartMetrics requires each metric of an alert or a panel, with the labels that it is selected by, in a scrape
// of the leader or the operator.
func wantChartMetrics(t *testing.T, cluster *lab.Cluster) {
	t.Helper()
	namespace, operator := cluster.ActingOperator()
	series := slices.Collect(strings.Lines(cluster.Scrape(cluster.Namespace, cluster.Status().Leader, v1alpha1.HTTPPort)))
	for line := range strings.Lines(cluster.Scrape(namespace, operator, 8080)) {
		if strings.Contains(line, fmt.Sprintf("namespace=%q", cluster.Namespace)) && strings.Contains(line, `raftcluster="demo"`) {
			series = append(series, line)
		}
	}
	named := map[string]bool{}
	for _, query := range chartQueries(cluster.Lab) {
		selected := slices.DeleteFunc(selector.FindAllStringSubmatch(labelList.ReplaceAllString(query, ""), -1),
			func(match []string) bool { return match[2] == "(" })
		cluster.Must(lab.Expect(len(selected) > 0, "found no metric in %q", query))
		for _, match := range selected {
			name := match[1]
			named[name] = true
			i := slices.IndexFunc(series, func(line string) bool { return strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") })
			if i < 0 {
				t.Errorf("no scrape has %s", name)
				continue
			}
			for _, label := range matcher.FindAllStringSubmatch(match[2], -1) {
				if !strings.Contains(series[i], label[1]+`="`) {
					t.Errorf("%s lacks the label of %s", series[i], match[0])
				}
			}
		}
	}
	t.Logf("looked in the scrapes for %d metrics: %v", len(named), slices.Sorted(maps.Keys(named)))
}

func chartQueries(l *lab.Lab) (queries []string) {
	l.T.Helper()
	type expressions []struct{ Expr string }
	for _, name := range []string{"alerts", "panels"} {
		text, err := os.ReadFile(checkout + "/charts/quorate/files/" + name + ".yaml")
		l.Must(err)
		var file struct {
			Groups, Panels []struct{ Rules, Series expressions }
		}
		l.Must(yaml.Unmarshal(text, &file))
		before := len(queries)
		for _, part := range slices.Concat(file.Groups, file.Panels) {
			for _, query := range slices.Concat(part.Rules, part.Series) {
				queries = append(queries, query.Expr)
			}
		}
		l.Must(lab.Expect(len(queries) > before, "found no query in the %s", name))
	}
	return queries
}
