// Package envflag gives every flag a QUORATE_* variable, which is how the operator's settings reach a pod.
package envflag

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
)

// Apply sets each flag whose variable is not empty: data-dir from QUORATE_DATA_DIR.
func Apply(flags *flag.FlagSet) error {
	var problems []error
	flags.VisitAll(func(f *flag.Flag) {
		variable := "QUORATE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		// A file of variables saved on Windows leaves a carriage return behind.
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" {
			if err := f.Value.Set(value); err != nil {
				problems = append(problems, fmt.Errorf("%s=%q: %w (%s)", variable, value, err, f.Usage))
			}
		}
	})
	return errors.Join(problems...)
}
