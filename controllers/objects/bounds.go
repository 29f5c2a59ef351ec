package objects

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Each is far above that of any real pod.
const (
	largestTemplate = 256 << 10
	longestField    = 1024
	longestList     = 1000
	longestQuantity = 64
)

var (
	quantityField = regexp.MustCompile(`\.resources\.(limits|requests)\.|^spec\.overhead\.|\.(emptyDir\.sizeLimit|resourceFieldRef\.divisor)$`)
	hugeExponent  = regexp.MustCompile(`[eE][-+]?[0-9]{3}`)
)

// checkBounds refuses a pod template that would take the memory or the time of the operator, which all clusters share.
// Kubernetes' libraries work out a number such as 1e999999999 digit by digit, and merge lists in quadratic time.
func checkBounds(template []byte) error {
	if len(template) > largestTemplate {
		return fmt.Errorf("it is larger than %d KiB: move data into a ConfigMap", largestTemplate>>10)
	}
	var decoded map[string]any
	if err := json.Unmarshal(template, &decoded); err != nil {
		return err
	}
	return errors.Join(checkBoundsIn("metadata", decoded["metadata"]), checkBoundsIn("spec", decoded["spec"]))
}

func checkBoundsIn(field string, value any) error {
	if len(field) > longestField {
		return fmt.Errorf("the path of the field %.64s... is longer than %d bytes", field, longestField)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err := checkBoundsIn(field+"."+key, value[key]); err != nil {
				return err
			}
		}
	case []any:
		if len(value) > longestList {
			return fmt.Errorf("%s has more than %d entries", field, longestList)
		}
		for i, item := range value {
			if err := checkBoundsIn(fmt.Sprintf("%s[%d]", field, i), item); err != nil {
				return err
			}
		}
	case string:
		if !quantityField.MatchString(field) {
			return nil
		}
		if len(value) > longestQuantity || hugeExponent.MatchString(value) {
			return fmt.Errorf("%s is out of range: write a quantity such as 500m or 2Gi", field)
		}
		// The library's own error names no field.
		if _, err := resource.ParseQuantity(strings.TrimSpace(value)); err != nil {
			return fmt.Errorf("%s is %q: write a quantity such as 500m or 2Gi", field, value)
		}
	}
	return nil
}
