package readiness_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/headwaycd/headway/readiness"
)

func ExampleObserver_Wait() {
	config := local.Config() // A *rest.Config, here of the tests' cluster.
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		log.Fatal(err)
	}
	mapper, err := apiutil.NewDynamicRESTMapper(config, client)
	if err != nil {
		log.Fatal(err)
	}
	observer, err := readiness.NewObserver(config, client, mapper)
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	namespace := readiness.Target{Ref: readiness.Ref{Version: "v1", Kind: "Namespace", Name: "default"}}
	fmt.Println(observer.Wait(ctx, []readiness.Target{namespace}, readiness.Options{}))

	web := readiness.Target{Ref: readiness.Ref{Group: "apps", Version: "v1", Kind: "Deployment", Namespace: "default", Name: "web"}}
	report := observer.Inspect(ctx, []readiness.Target{web}, readiness.Options{})
	fmt.Println(report.Verdict, report.Cause)
	// Output:
	// <nil>
	// Blocked Deployment default/web: it does not exist
}

// The response to an apply is the first observation. Here it meets a health check, so no request is made.
func ExampleCompileChecks() {
	checks, err := readiness.CompileChecks([]readiness.Check{{
		APIVersion: "example.com/v1", Kind: "Database",
		Current: "status.phase == 'Serving'", Failed: "status.phase == 'Corrupt'",
	}})
	if err != nil {
		log.Fatal(err)
	}
	observer, err := readiness.NewObserver(local.Config(), nil, meta.NewDefaultRESTMapper(nil))
	if err != nil {
		log.Fatal(err)
	}
	watch := observer.Watch(context.Background(), []readiness.Target{{
		Ref:      readiness.Ref{Group: "example.com", Version: "v1", Kind: "Database", Namespace: "shop", Name: "orders"},
		Observed: []byte(`{"metadata": {"name": "orders", "resourceVersion": "7"}, "status": {"phase": "Serving"}}`),
	}}, readiness.Options{Checks: checks}, nil)
	defer watch.Stop()
	fmt.Println(watch.Report().Verdict)
	// Output: Done
}

func ExampleExplainError() {
	web := readiness.Ref{Group: "apps", Version: "v1", Kind: "Deployment", Namespace: "shop", Name: "web"}
	cause := readiness.ExplainError(web, apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "shop"))
	entry, _ := readiness.Lookup(cause.Code)
	fmt.Println(cause)
	fmt.Println(entry.NextStep)
	fmt.Println(readiness.ExplainError(web, errors.New("connection reset by peer")) == nil)
	// Output:
	// Deployment shop/web -> Namespace shop: it does not exist
	// Create it, or let the release create it.
	// true
}
