// Package e2e tests Quorate on real pods. Its tests have the build tag e2e, and `make e2e` runs them.
//
// Each has a namespace of its own, from package lab. Tests run side by side, unless they stop the operator or a
// Kubernetes node. None asserts a time: they log what they measure.
package e2e
