// Package plan holds every decision about a release, as pure functions of its spec, its status,
// what was observed and the time. It does no I/O.
//
// Decide chooses the next action. policy.go is the retry table, counters.go keeps the count and the
// time of the next attempt in the status, and dependencies.go orders releases among each other.
// DecideJob, in job.go, is Decide for one run from the command line.
package plan
