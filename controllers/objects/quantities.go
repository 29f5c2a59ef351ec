package objects

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// longestQuantity is far above any real one.
const longestQuantity = 64

var (
	quantityField = regexp.MustCompile(`\.resources\.(limits|requests)\.|^spec\.overhead\.|\.(emptyDir\.sizeLimit|resourceFieldRef\.divisor)$`)
	hugeExponent  = regexp.MustCompile(`[eE][-+]?[0-9]{3}`)
)

// checkQuantities refuses numbers such as 1e999999999 in a pod template. Kubernetes' library would work them out
// digit by digit, and take the memory of the operator, which all clusters share.
func checkQuantities(template []byte) error {
	var decoded map[string]any
	if err := json.Unmarshal(template, &decoded); err != nil {
		return err
	}
	return checkQuantitiesIn("spec", decoded["spec"])
}

func checkQuantitiesIn(field string, value any) error {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err := checkQuantitiesIn(field+"."+key, value[key]); err != nil {
				return err
			}
		}
	case []any:
		for i, item := range value {
			if err := checkQuantitiesIn(fmt.Sprintf("%s[%d]", field, i), item); err != nil {
				return err
			}
		}
	case string:
		if (len(value) > longestQuantity || hugeExponent.MatchString(value)) && quantityField.MatchString(field) {
			return fmt.Errorf("%s is out of range: write a quantity such as 500m or 2Gi", field)
		}
	}
	return nil
}
