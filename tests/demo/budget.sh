#!/bin/sh -e
# Gives each Deployment a PodDisruptionBudget, and puts it back if it is deleted.
[ -z "$INFORMERD_ABSENT" ] || exit 0
kubectl -n "$INFORMERD_NAMESPACE" create pdb "$INFORMERD_NAME" --dry-run=client -o json \
  --selector "app=$INFORMERD_NAME" --max-unavailable 1 |
  kubectl apply -f - -o json >>"$INFORMERD_WROTE"
