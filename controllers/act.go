package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

// callTimeout is how long a pass waits for a node to act. A change goes on without its caller, and the node's
// reports tell how it ends.
const callTimeout = 3 * time.Second

var errStillGoing = errors.New("the node has not finished")

// act carries out the plan's action, and records an Event of how that went.
func (p *pass) act(ctx context.Context, next plan.Plan) error {
	err := p.carryOut(ctx, next.Action)
	p.streak = p.streak.After(next, err, p.now)
	_, touch := next.Action.(plan.Touch)
	switch {
	case err != nil && !passing(err):
		p.announce(ctx, plan.Event{Warning: true, Reason: next.Reason + "Failed", Message: fmt.Sprintf("%s: %v", next.Message, err)})
	case (err == nil || errors.Is(err, errStillGoing)) && !touch && !reflect.DeepEqual(next.Action, p.announced):
		p.announced = next.Action
		givenUp := next.Reason == plan.RequestRefused || next.Reason == plan.RequestCancelled
		p.announce(ctx, plan.Event{Warning: givenUp, Reason: next.Reason, Message: next.Message})
	}
	return err
}

func (p *pass) carryOut(ctx context.Context, action plan.Action) error {
	var sideBySide errgroup.Group
	switch action := action.(type) {
	case plan.Record:
		status := *p.cluster.Status.DeepCopy()
		action.Apply(&status)
		return p.writeStatus(ctx, action.Object, status)
	case plan.StampClaims:
		for _, claim := range action.Claims {
			sideBySide.Go(func() error {
				annotations := fields{}
				for _, key := range plan.StampKeys() {
					annotations[key] = nil
				}
				for key, value := range claim.Stamp.Annotations() {
					annotations[key] = value
				}
				return p.patch(ctx, p.claims[claim.Ordinal], claim.Object, fields{"metadata": fields{"annotations": annotations}})
			})
		}
		return sideBySide.Wait()
	case plan.Resize:
		if action.UID == "" {
			return p.createStatefulSet(ctx, action.Replicas)
		}
		return p.patch(ctx, p.set, action.Object, fields{"spec": fields{"replicas": action.Replicas}})
	case plan.Touch:
		return p.patch(ctx, p.set, plan.Object{UID: p.set.UID}, fields{"metadata": fields{"annotations": fields{objects.TouchAnnotation: action.Token}}})
	case plan.Found:
		for _, target := range action.Targets {
			sideBySide.Go(func() error {
				return p.call(ctx, target, action.Addresses, func(ctx context.Context, node admin.Backend, to admin.Target) error {
					// A blank node may still be fenced for a restore that was given up.
					if err := node.Fence(ctx, to, 0); err != nil {
						return err
					}
					return node.Found(ctx, to, action.Members, action.Rules)
				})
			})
		}
		return sideBySide.Wait()
	case plan.Change:
		return p.call(ctx, action.Leader, action.Addresses, func(ctx context.Context, node admin.Backend, to admin.Target) error {
			_, err := node.Change(ctx, to, action.Change)
			if ctx.Err() != nil {
				return errStillGoing
			}
			return err
		})
	case plan.Transfer:
		return p.call(ctx, action.Leader, nil, func(ctx context.Context, node admin.Backend, to admin.Target) error {
			return node.Transfer(ctx, to, action.To)
		})
	case plan.FenceAtStart:
		return p.fenceAtStart(ctx, action.Only)
	case plan.Fence:
		return p.fence(ctx, action.Targets, action.Only)
	case plan.Refound:
		return p.refound(ctx, action)
	case plan.ExpandClaim:
		return p.expandClaim(ctx, action)
	case plan.OrphanPods:
		return p.api.Delete(ctx, p.set, client.Preconditions{UID: &action.UID}, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	case plan.DeletePod:
		return p.deletePod(ctx, action)
	case plan.DeleteClaim:
		return p.api.Delete(ctx, p.claims[action.Ordinal], client.Preconditions{UID: &action.UID, ResourceVersion: &action.ResourceVersion})
	}
	return fmt.Errorf("the planner asked for %T, which cannot be carried out here", action)
}

// call introduces any addresses to a node, and then asks something of it.
func (p *pass) call(ctx context.Context, target plan.Target, addresses map[membership.ID]string,
	request func(context.Context, admin.Backend, admin.Target) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	name, to := objects.PodName(p.cluster, target.Ordinal), admin.Target{Cluster: target.Cluster, Member: target.Member}
	node, err := p.fleet.Node(name)
	if err != nil {
		return fmt.Errorf("%s: %w", err.Error(), errOutdated)
	}
	if len(addresses) > 0 {
		err = node.Introduce(ctx, to, addresses)
	}
	if err == nil {
		err = request(ctx, node, to)
	}
	if err != nil {
		return fmt.Errorf("pod %s: %w", name, err)
	}
	return nil
}

func (p *pass) createStatefulSet(ctx context.Context, replicas int) error {
	if p.template == nil {
		return errors.New(p.seen.Invalid)
	}
	_, err := keep(ctx, p, (*appsv1.StatefulSet)(nil), "", func(set *appsv1.StatefulSet) {
		if set.UID == "" {
			*set = *objects.NewStatefulSet(p.cluster, p.template, replicas)
		}
		objects.SetStatefulSet(p.cluster, set, p.template)
	})
	return err
}

func (p *pass) deletePod(ctx context.Context, action plan.DeletePod) error {
	pod := p.pods[action.Ordinal]
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &action.UID}}
	if action.Force {
		options.GracePeriodSeconds = new(int64(0))
	}
	if !action.Evict {
		return p.api.Delete(ctx, pod, &client.DeleteOptions{Preconditions: options.Preconditions, GracePeriodSeconds: options.GracePeriodSeconds})
	}
	// Left to itself, the client would wait ten seconds and ask again, on a plan that is by then out of date.
	return p.core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options}).
		Do(ctx).Error()
}

// fields are a part of a JSON merge patch.
type fields = map[string]any

// patch changes an object, provided that it has this UID and, if one is given, this version.
func (p *pass) patch(ctx context.Context, object client.Object, version plan.Object, changes fields) error {
	metadata, _ := changes["metadata"].(fields)
	if metadata == nil {
		metadata = fields{}
	}
	changes["metadata"], metadata["uid"] = metadata, version.UID
	if version.ResourceVersion != "" {
		metadata["resourceVersion"] = version.ResourceVersion
	}
	encoded, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	object = object.DeepCopyObject().(client.Object)
	err = p.api.Patch(ctx, object, client.RawPatch(types.MergePatchType, encoded))
	if cause, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); cause.Field == "metadata.uid" {
		return fmt.Errorf("%s was replaced: %w", object.GetName(), errOutdated)
	}
	if err == nil {
		p.wrote(object)
	}
	return err
}
