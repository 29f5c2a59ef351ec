// Package plan makes every decision of the operator. It is pure.
//
// Its two entry points are:
//
//	func Next(cluster *v1alpha1.RaftCluster, seen *Observation, now time.Time) Plan
//	func Summarize(cluster *v1alpha1.RaftCluster, seen *Observation, next Plan, now time.Time) Summary
package plan
