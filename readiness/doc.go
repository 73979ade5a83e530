// Package readiness judges, explains and watches named Kubernetes objects.
//
// Each object gets a [Verdict], and each one that is not done a [Cause]: the chain from that object down to the
// last link that can be named, such as Deployment, Pod, PersistentVolumeClaim, StorageClass.
//
// Cost follows the targets, not their namespace. The response to an apply is the first observation, so an object
// that is ready by then needs no request. The others are watched by name, or by the labels that they share. Pods,
// Events and whatever a Pod needs are read only to explain a wait that lasts, and being refused them only makes the
// explanation shorter.
package readiness

//go:generate go run ./gendocs ../docs/causes.md
