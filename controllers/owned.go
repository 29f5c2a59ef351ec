package controllers

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
)

// rejectionLasts is how long a refusal by the API server stands before the write is tried afresh.
const rejectionLasts = 30 * time.Second

// errWithheld says that an object was not written, for a cause that the status already gives.
var errWithheld = errors.New("the object cannot be written")

// owned holds the objects that the cluster owns. One that is absent or foreign is nil.
type owned struct {
	set            *appsv1.StatefulSet
	clients, peers *corev1.Service
	budget         *policyv1.PodDisruptionBudget
	secrets        []ownedSecret
	fenceSecret    *corev1.Secret
	// template is nil if the spec's is invalid.
	template *corev1.PodTemplateSpec
}

func (p *pass) observeOwned(ctx context.Context) (err error) {
	if p.set, err = getOwned[appsv1.StatefulSet](ctx, p, p.reader(), ""); err != nil {
		return err
	}
	if p.clients, err = getOwned[corev1.Service](ctx, p, p.api, ""); err != nil {
		return err
	}
	if p.peers, err = getOwned[corev1.Service](ctx, p, p.api, objects.PeersService); err != nil {
		return err
	}
	if p.budget, err = getOwned[policyv1.PodDisruptionBudget](ctx, p, p.api, ""); err != nil {
		return err
	}
	if set := p.set; set != nil {
		p.seen.StatefulSet = plan.StatefulSet{
			Object: versionOf(set), Replicas: int(*set.Spec.Replicas),
			Terminating: set.DeletionTimestamp != nil, Touched: set.Annotations[objects.TouchAnnotation],
			MemoryLimit: objects.MemoryLimit(&set.Spec.Template), ClaimSize: objects.ClaimSize(set),
		}
	}
	return nil
}

// observeTemplate needs the claims, because the default quota follows the room that members really have.
func (p *pass) observeTemplate(context.Context) (err error) {
	cluster := *p.cluster
	cluster.Spec.Storage.Size = plan.VolumeSize(cluster.Spec.Storage.Size, p.seen.Claims)
	if p.template, err = objects.Template(&cluster, p.MemberImage, p.MemberPullSecrets...); err != nil {
		p.seen.Invalid = err.Error()
		return nil
	}
	p.seen.MemoryLimit = objects.MemoryLimit(p.template)
	if p.rejected.holds(p.cluster, p.now) {
		p.seen.Invalid = p.rejected.message
	}
	return nil
}

// get believes only the API server that an object is absent: the cache lags, and holds only what has our label.
func (p *pass) get(ctx context.Context, reader client.Reader, key client.ObjectKey, object client.Object) error {
	err := reader.Get(ctx, key, object)
	if apierrors.IsNotFound(err) && reader != p.uncached {
		return p.uncached.Get(ctx, key, object)
	}
	return err
}

// pointer is to a Kubernetes object of type T.
type pointer[T any] interface {
	*T
	client.Object
}

func describe[T any](name string) string { return reflect.TypeFor[T]().Name() + " " + name }

// getOwned gives the object that has the cluster's name and a suffix. If it is someone else's, that is noted.
func getOwned[T any, P pointer[T]](ctx context.Context, p *pass, reader client.Reader, suffix string) (P, error) {
	object := P(new(T))
	if err := p.get(ctx, reader, client.ObjectKey{Namespace: p.cluster.Namespace, Name: p.cluster.Name + suffix}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if !objects.Owns(p.cluster, object) {
		p.seen.Foreign = append(p.seen.Foreign, describe[T](object.GetName()))
		return nil, nil
	}
	return newest(p.memory, object), nil
}

// keep creates an object, or brings it into line with what set writes, and gives it as it then is.
func keep[T any, P pointer[T]](ctx context.Context, p *pass, live P, suffix string, set func(P)) (P, error) {
	name := describe[T](p.cluster.Name + suffix)
	if live == nil {
		if len(p.seen.Foreign) > 0 {
			return nil, errWithheld
		}
		object := P(new(T))
		object.SetNamespace(p.cluster.Namespace)
		object.SetName(p.cluster.Name + suffix)
		set(object)
		if err := p.api.Create(ctx, object); err != nil {
			return nil, p.reject(err)
		}
		p.wrote(object)
		return object, settle(p, name, object, set)
	}

	changes, difference, err := differ(live, set)
	if err != nil || changes == nil || difference == p.settled[name] || live.GetDeletionTimestamp() != nil {
		return live, err
	}
	// Only a Secret's new content follows from its old. The others get a new version with each change of status.
	version := plan.Object{UID: live.GetUID()}
	if _, secret := any(live).(*corev1.Secret); secret {
		version = versionOf(live)
	}
	if err := p.patch(ctx, live, version, changes); err != nil {
		return live, p.reject(err)
	}
	live = newest(p.memory, live)
	return live, settle(p, name, live, set)
}

// settle notes how an object that was just written differs from what we want. That is the work of defaults and
// of admission webhooks, and writing again would not undo it.
func settle[T any, P pointer[T]](p *pass, name string, written P, set func(P)) (err error) {
	_, p.settled[name], err = differ(written, set)
	return err
}

// differ gives the changes that set would make, or nil, and a digest of both sides of the difference.
func differ[T any, P pointer[T]](live P, set func(P)) (changes fields, difference [sha256.Size]byte, err error) {
	wanted := live.DeepCopyObject().(P)
	if set(wanted); equality.Semantic.DeepEqual(live, wanted) {
		return nil, difference, nil
	}
	there, thereErr := client.MergeFrom(live).Data(wanted)
	back, backErr := client.MergeFrom(wanted).Data(live)
	err = cmp.Or(thereErr, backErr, json.Unmarshal(there, &changes))
	return changes, sha256.Sum256(append(there, back...)), err
}

func isRejection(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// reject makes the API server's refusal of an object part of the next observation, and so of the status.
func (p *pass) reject(err error) error {
	switch {
	case !isRejection(err):
		return err
	case p.rejected.holds(p.cluster, p.now):
		return errWithheld
	}
	p.rejected = rejection{message: "Kubernetes refuses what the spec asks for: " + err.Error(), generation: p.cluster.Generation, until: p.now.Add(rejectionLasts)}
	return fmt.Errorf("%s: %w", p.rejected.message, errOutdated)
}

func unlessWithheld(err error) error {
	if errors.Is(err, errWithheld) {
		return nil
	}
	return err
}

// keepUp brings all that needs no plan into line with the spec.
func (p *pass) keepUp(ctx context.Context, summary plan.Summary) error {
	if err := unlessWithheld(p.keepSecrets(ctx)); err != nil {
		return err
	}
	_, peersErr := keep(ctx, p, p.peers, objects.PeersService, func(s *corev1.Service) { objects.SetPeersService(p.cluster, s) })
	_, clientsErr := keep(ctx, p, p.clients, "", func(s *corev1.Service) { objects.SetClientService(p.cluster, s) })
	if err := cmp.Or(unlessWithheld(peersErr), unlessWithheld(clientsErr)); err != nil || p.set == nil {
		return err
	}

	template := p.template
	if summary.KeepTemplate {
		template = nil
	}
	set, err := keep(ctx, p, p.set, "", func(s *appsv1.StatefulSet) { objects.SetStatefulSet(p.cluster, s, template) })
	if err == nil && set.ResourceVersion != p.set.ResourceVersion {
		return fmt.Errorf("the StatefulSet was updated: %w", errOutdated)
	}
	return unlessWithheld(err)
}
