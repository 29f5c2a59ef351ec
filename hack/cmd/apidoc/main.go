// Command apidoc turns the CRD on its input into the API reference, so that the two cannot differ.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

type schema struct {
	Type, Description string
	Default           json.RawMessage
	Minimum, Maximum  *json.Number
	MaxItems          *json.Number
	Enum              []string
	Required          []string
	Properties        map[string]*schema
	Items             *schema
	IntOrString       bool `json:"x-kubernetes-int-or-string"`
}

func main() {
	if err := write(os.Stdout, os.Stdin); err != nil {
		fmt.Fprintln(os.Stderr, "apidoc:", err)
		os.Exit(1)
	}
}

func write(out io.Writer, in io.Reader) error {
	text, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	var crd struct {
		Spec struct {
			Group    string
			Names    struct{ Kind string }
			Versions []struct {
				Name   string
				Schema struct{ OpenAPIV3Schema schema }
			}
		}
	}
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return err
	}
	if len(crd.Spec.Versions) != 1 {
		return errors.New("the input is not a CRD with one version")
	}
	version := crd.Spec.Versions[0]
	root := version.Schema.OpenAPIV3Schema
	var page strings.Builder
	fmt.Fprintf(&page, "# API reference\n\n<!-- Generated from the CRD by `make generate`. -->\n\n`%s/%s`, kind `%s`. %s\n",
		crd.Spec.Group, version.Name, crd.Spec.Names.Kind, cell(root.Description))
	for _, part := range []string{"spec", "status"} {
		fmt.Fprintf(&page, "\n## %s\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n", part)
		root.Properties[part].rows(&page, "")
	}
	_, err = io.WriteString(out, page.String())
	return err
}

func (s *schema) rows(page *strings.Builder, prefix string) {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		field := s.Properties[name]
		fallback := ""
		if slices.Contains(s.Required, name) {
			fallback = "required"
		}
		if value := string(field.Default); value != "" && value != "{}" {
			fallback = "`" + strings.Trim(value, `"`) + "`"
		}
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", prefix+name, field.kind(), fallback, cell(field.Description))
		// Conditions are Kubernetes' own, and described there.
		if field.Items != nil && name != "conditions" {
			field.Items.rows(page, prefix+name+"[].")
		}
		field.rows(page, prefix+name+".")
	}
}

func (s *schema) kind() string {
	switch {
	case s.Enum != nil:
		return "`" + strings.Join(s.Enum, "`, `") + "`"
	case s.IntOrString:
		return "quantity"
	case s.Items != nil && s.MaxItems != nil:
		return fmt.Sprintf("list of up to %s: %s", s.MaxItems, s.Items.kind())
	case s.Items != nil:
		return "list: " + s.Items.kind()
	case s.Minimum != nil && s.Maximum != nil:
		return fmt.Sprintf("%s to %s", s.Minimum, s.Maximum)
	}
	return s.Type
}

func cell(text string) string {
	return strings.ReplaceAll(strings.Join(strings.Fields(text), " "), "|", `\|`)
}
