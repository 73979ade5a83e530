package main

import (
	"os"
	"testing"
)

func TestThePageOfCausesIsCurrent(t *testing.T) {
	written, err := os.ReadFile("../../docs/causes.md")
	if err != nil {
		t.Fatal(err)
	}
	if string(written) != page() {
		t.Error("docs/causes.md is out of date: run go generate ./readiness")
	}
}
