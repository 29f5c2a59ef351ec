// Package examples holds the tests that run each example as real processes.
package examples
