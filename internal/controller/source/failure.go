package source

import (
	"errors"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/headwaycd/headway/internal/chart"
)

// Reasons that Flux uses, but does not export.
const (
	reasonSourceUnavailable = "SourceUnavailable"
	reasonNoSourceArtifact  = "NoSourceArtifact"
	reasonInvalidReference  = "InvalidChartReference"
	reasonChartPull         = "ChartPullError"
	reasonChartPackage      = "ChartPackageError"
	reasonChartVerification = "ChartVerificationError"
	reasonValuesFiles       = "ValuesFilesError"
	reasonDependencyBuild   = "DependencyBuildError"
	reasonFeatureGate       = "FeatureGateDisabled"
)

// class says what follows from a failure.
type class int

const (
	// retried failures are tried again, with backoff.
	retried class = iota
	// stalled failures last until the object or its source changes.
	stalled
	// waiting is no failure yet: the object's source has not answered.
	waiting
	// premature failures are not reported: the pass is repeated when patience has run out.
	premature
	// upstream failures lie with the object's source, and say nothing against a published artifact.
	upstream
)

// failure is an error with its place in the status.
type failure struct {
	class  class
	reason string
	err    error
}

func (f *failure) Error() string { return f.err.Error() }
func (f *failure) Unwrap() error { return f.err }

// classify gives an error its class and reason. fallback is the reason for an error of no known kind.
func classify(err error, fallback string) error {
	if _, done := errors.AsType[*failure](err); done && !errors.Is(err, chart.ErrDependency) || err == nil {
		return err
	}
	_, outage := errors.AsType[*chart.OutageError](err)
	switch {
	case errors.Is(err, chart.ErrDependency):
		return &failure{retried, reasonDependencyBuild, err}
	case outage:
		return &failure{upstream, fallback, err}
	case chart.Denied(err):
		return &failure{retried, sourcev1.AuthenticationFailedReason, err}
	case errors.Is(err, chart.ErrInvalidURL):
		return &failure{stalled, sourcev1.URLInvalidReason, err}
	case errors.Is(err, chart.ErrInvalidIndex):
		return &failure{retried, sourcev1.IndexationFailedReason, err}
	case errors.Is(err, chart.ErrInvalidReference):
		return &failure{stalled, reasonInvalidReference, err}
	case errors.Is(err, chart.ErrValuesFiles):
		return &failure{stalled, reasonValuesFiles, err}
	}
	return &failure{retried, fallback, err}
}

// condition returns the type of the condition that reports the failure, besides Ready.
func (f *failure) condition() string {
	switch f.reason {
	case reasonValuesFiles, reasonDependencyBuild, reasonChartPackage, reasonChartVerification:
		return sourcev1.BuildFailedCondition
	case sourcev1.VerificationError:
		return sourcev1.SourceVerifiedCondition
	}
	return sourcev1.FetchFailedCondition
}
