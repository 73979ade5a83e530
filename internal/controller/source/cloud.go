package source

import (
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/headwaycd/headway/internal/chart"
)

type cloudIdentity struct{ Provider, URL, Namespace, ServiceAccount string }

func (s *sources) useCloud(_ *chart.Access, id cloudIdentity) error {
	if id.Provider == "" || id.Provider == sourcev1.GenericOCIProvider {
		return nil
	}
	return fmt.Errorf("provider %q is not supported", id.Provider)
}
