package main

import (
	"path/filepath"

	"github.com/headwaycd/headway/test/rig"
)

const (
	headway = "headway"
	floor   = "floor"
)

// contender is what turns HelmReleases into running releases.
type contender struct {
	name      string
	needsFlux bool
	programs  func(options) ([]rig.Program, error)
}

var contenders = []contender{
	{name: headway, programs: func(options) ([]rig.Program, error) {
		path, err := rig.Binary()
		return []rig.Program{{Path: path, Args: []string{"controller"}, Storage: true}}, err
	}},
	{name: "flux-tuned", needsFlux: true, programs: flux(
		[]string{"--concurrent=10", "--helm-cache-max-size=10"},
		[]string{"--concurrent=20", "--requeue-dependency=5s", "--feature-gates=CancelHealthCheckOnNewRevision=true,DefaultToRetryOnFailure=true"},
	)},
	{name: "flux", needsFlux: true, programs: flux(nil, nil)},
	{name: floor, programs: func(options) ([]rig.Program, error) { return nil, nil }},
}

func flux(sourceArgs, helmArgs []string) func(options) ([]rig.Program, error) {
	return func(opts options) ([]rig.Program, error) {
		return []rig.Program{
			{Path: filepath.Join(opts.fluxDir, "source-controller"), Args: sourceArgs, Storage: true},
			{Path: filepath.Join(opts.fluxDir, "helm-controller"), Args: helmArgs},
		}, nil
	}
}
