package plugin

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"quorate.dev/quorate/api/v1alpha1"
)

// maxManifest is far above a whole rendered chart.
const maxManifest = 64 << 20

// readManifest finds the RaftCluster of that name in a file, or in the standard input for "-". With no name, there
// must be only one.
func (s *session) readManifest(path, name string) (*unstructured.Unstructured, error) {
	source := s.In
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	manifest, err := findCluster(source, name)
	if err != nil {
		return nil, fmt.Errorf("-f %s: %w", path, err)
	}
	return manifest, nil
}

func findCluster(source io.Reader, name string) (*unstructured.Unstructured, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxManifest+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxManifest {
		return nil, fmt.Errorf("it is larger than %d MiB", maxManifest>>20)
	}
	var (
		names []string
		found []*unstructured.Unstructured
	)
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096)
	for number := 1; ; number++ {
		var document map[string]any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		// `kubectl get -o yaml` writes a List.
		items, _ := document["items"].([]any)
		for _, item := range append(items, document) {
			fields, _ := item.(map[string]any)
			object := &unstructured.Unstructured{Object: fields}
			if object.GetKind() != "RaftCluster" {
				continue
			}
			if want := v1alpha1.GroupVersion.String(); object.GetAPIVersion() != want {
				return nil, fmt.Errorf("document %d has apiVersion %q, and not %s", number, object.GetAPIVersion(), want)
			} else if object.GetName() == "" {
				return nil, fmt.Errorf("document %d has no metadata.name", number)
			}
			if names = append(names, object.GetName()); name == "" || name == object.GetName() {
				found = append(found, object)
			}
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(names) == 0:
		return nil, errors.New("it holds no object of kind RaftCluster")
	case len(found) == 0:
		return nil, fmt.Errorf("it holds no RaftCluster named %q, only %s", name, list(names))
	case name != "":
		return nil, fmt.Errorf("it holds RaftCluster %s more than once", name)
	}
	return nil, fmt.Errorf("it holds several RaftClusters, so name one: %s", list(names))
}
