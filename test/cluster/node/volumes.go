package node

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const (
	// Provisioner serves every StorageClass that names it.
	Provisioner = "sim.headwaycd.io/disk"
	// ImmediateClass is the default StorageClass.
	ImmediateClass = "standard"
	// FirstConsumerClass binds a claim when its first Pod is scheduled.
	FirstConsumerClass = "first-consumer"

	// The volume controller sets this on a claim once it is time to provision.
	requestAnnotation = "volume.kubernetes.io/storage-provisioner"
	ownerAnnotation   = "pv.kubernetes.io/provisioned-by"
)

func provision(ctx context.Context, client kubernetes.Interface, objects informers.SharedInformerFactory) error {
	claims, volumes := objects.Core().V1().PersistentVolumeClaims(), objects.Core().V1().PersistentVolumes()
	create := work(ctx, 1, func(ctx context.Context, name cache.ObjectName) error {
		claim, err := claims.Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
		if err != nil || claim.Spec.VolumeName != "" || claim.Annotations[requestAnnotation] != Provisioner {
			return err
		}
		if _, err = client.CoreV1().PersistentVolumes().Create(ctx, volumeFor(claim), metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	reclaim := work(ctx, 1, func(ctx context.Context, name cache.ObjectName) error {
		volume, err := volumes.Lister().Get(name.Name)
		if err != nil || volume.Status.Phase != corev1.VolumeReleased || volume.Annotations[ownerAnnotation] != Provisioner {
			return err
		}
		return client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{})
	})
	return errors.Join(
		onChange(claims.Informer(), create.Add),
		onChange(volumes.Informer(), reclaim.Add),
		createClass(ctx, client, ImmediateClass, storagev1.VolumeBindingImmediate),
		createClass(ctx, client, FirstConsumerClass, storagev1.VolumeBindingWaitForFirstConsumer),
	)
}

func createClass(ctx context.Context, client kubernetes.Interface, name string, mode storagev1.VolumeBindingMode) error {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: Provisioner, VolumeBindingMode: &mode}
	if name == ImmediateClass {
		class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	}
	_, err := client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{})
	return err
}

func volumeFor(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID), Annotations: map[string]string{ownerAnnotation: Provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              ptr.Deref(claim.Spec.StorageClassName, ""),
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/simulated"}},
		},
	}
}
