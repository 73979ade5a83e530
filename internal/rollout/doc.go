// Package rollout carries out Helm's operations as stored sequences of steps:
//
//	install, upgrade  render -> CRDs -> pending record -> pre-hooks -> apply -> wait -> post-hooks
//	rollback                            pending record -> pre-hooks -> apply -> wait -> post-hooks
//	uninstall                      uninstalling record -> pre-hooks -> delete        -> post-hooks
//	test                                                  tests
//
// An operation is begun by Begin, BeginRollback, BeginUninstall or BeginTest, which store its first
// checkpoint, and is driven by Advance. No call sleeps: a step that cannot finish returns a Wait,
// and the release's wake function is called when it is worth advancing again. Every step may be
// repeated, so any process can carry on from the last checkpoint.
//
// An error that is a *record.Failure means that an attempt failed before it wrote a record; later
// failures are stored in the checkpoint. After record.ErrStale, call Refresh. Any other error is
// transient, and the call may be repeated.
package rollout
