package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// The systems.
const (
	quorate   = "quorate"
	etcd      = "etcd"
	hashicorp = "hashicorp"
	empty     = "empty"
)

var columns = []string{quorate, etcd, hashicorp, empty}

// results has a value for each round, by measurement and system.
type results struct {
	order  []string
	values map[string]map[string][]float64
}

func (t *trial) record(measurement string, value float64) {
	r := t.results
	if r.values == nil {
		r.values = map[string]map[string][]float64{}
	}
	if r.values[measurement] == nil {
		r.order, r.values[measurement] = append(r.order, measurement), map[string][]float64{}
	}
	r.values[measurement][t.system] = append(r.values[measurement][t.system], value)
}

func (t *trial) recordTime(measurement string, took time.Duration) {
	t.record(measurement+", ms", took.Seconds()*1000)
}

// print writes a Markdown table: the median, the range, and Quorate's median over each other's.
func (r *results) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	fmt.Fprintf(table, "| Work\t| %s\t|\n|---%s\t|\n", strings.Join(columns, "\t| "), strings.Repeat("\t|---", len(columns)))
	for _, measurement := range r.order {
		fmt.Fprintf(table, "| %s", measurement)
		ours := r.values[measurement][quorate]
		for _, system := range columns {
			fmt.Fprint(table, "\t| ")
			values := r.values[measurement][system]
			if len(values) == 0 {
				continue
			}
			fmt.Fprintf(table, "%s (%s–%s)", figure(median(values)), figure(slices.Min(values)), figure(slices.Max(values)))
			if system != quorate && len(ours) > 0 && median(values) != 0 {
				fmt.Fprintf(table, " ×%.2f", median(ours)/median(values))
			}
		}
		fmt.Fprintln(table, "\t|")
	}
	return table.Flush()
}

func figure(value float64) string {
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func median[T ~int64 | ~float64](values []T) T {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func quantile[T ~int64 | ~float64](values []T, q float64) T {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[min(int(q*float64(len(values))), len(values)-1)]
}
