package helmwait_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/kube"

	"github.com/headwaycd/headway/helmwait"
	"github.com/headwaycd/headway/readiness"
)

func ExampleUse() {
	settings := cli.New()
	settings.KubeConfig = local.KubeconfigPath() // Here, that of the tests' cluster.
	settings.SetNamespace("default")
	cfg := action.NewConfiguration()
	if err := cfg.Init(settings.RESTClientGetter(), "default", "secret"); err != nil {
		log.Fatal(err)
	}
	if err := helmwait.Use(context.Background(), cfg, helmwait.Options{}); err != nil {
		log.Fatal(err)
	}

	install := action.NewInstall(cfg)
	install.ReleaseName, install.Namespace = "shop", "default"
	install.WaitStrategy, install.Timeout = kube.StatusWatcherStrategy, time.Minute
	_, err := install.Run(shop(), map[string]any{"image": "Not::An::Image"})

	if cause, ok := errors.AsType[*readiness.Cause](err); ok {
		fmt.Println(cause.Verdict, cause.Code, cause.Chain[0])
		fmt.Println(cause.Detail)
	}
	// Output:
	// Terminal ImageNameInvalid Deployment default/web
	// container "app" has the invalid image reference "Not::An::Image"
}
