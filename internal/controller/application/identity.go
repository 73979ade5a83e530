package application

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/deploy"
)

func identityName(definition string) string { return "headway-" + definition }

// identities keeps one ServiceAccount and one RoleBinding for a definition's Applications in a namespace.
// They have no owner reference: the garbage collector could take them while an uninstall still needs them.
type identities struct {
	accounts *store[corev1.ServiceAccount, *corev1.ServiceAccount]
	bindings *store[rbacv1.RoleBinding, *rbacv1.RoleBinding]
	locks    keymutex.KeyMutex
}

func (i *identities) ensure(ctx context.Context, definition, namespace, clusterRole string) error {
	i.locks.LockKey(namespace)
	defer i.locks.UnlockKey(namespace) //nolint:errcheck // A hashed mutex always returns nil.

	name := metav1.ObjectMeta{Namespace: namespace, Name: identityName(definition), Labels: map[string]string{v1alpha1.DefinitionLabel: definition}}
	account := &corev1.ServiceAccount{ObjectMeta: name, AutomountServiceAccountToken: new(false)}
	if _, err := i.accounts.getOrCreate(ctx, account, madeFor(definition)); err != nil {
		return err
	}
	want := &rbacv1.RoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: cmp.Or(clusterRole, deploy.ApplicationRoleName)},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name.Name}},
	}
	binding, err := i.bindings.getOrCreate(ctx, want, madeFor(definition))
	if err != nil || binding.RoleRef == want.RoleRef && equal(binding.Subjects, want.Subjects) {
		return err
	}
	// A binding's role is immutable.
	if err := i.bindings.remove(ctx, binding); err != nil {
		return err
	}
	_, err = i.bindings.create(ctx, want)
	return err
}

// release removes the identity if unused says, while no one can ensure it, that nothing needs it.
func (i *identities) release(ctx context.Context, definition, namespace string, unused func() (bool, error)) error {
	i.locks.LockKey(namespace)
	defer i.locks.UnlockKey(namespace) //nolint:errcheck // A hashed mutex always returns nil.

	if ok, err := unused(); !ok || err != nil {
		return err
	}
	key := client.ObjectKey{Namespace: namespace, Name: identityName(definition)}
	if err := i.bindings.removeIf(ctx, key, madeFor(definition)); err != nil {
		return err
	}
	return i.accounts.removeIf(ctx, key, madeFor(definition))
}
