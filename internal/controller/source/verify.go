package source

import (
	"context"
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/headwaycd/headway/internal/chart"
)

func (s *sources) verify(_ context.Context, _ string, spec sourcev1.OCIRepositoryVerification, _ *chart.Repository, _ *chart.Manifest, subject string) (string, error) {
	return "", fmt.Errorf("cannot verify %s: provider %q is not supported", subject, spec.Provider)
}
