package lookup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/provision/model"
)

// AddShare gives a pool a weight among shares, or more of it. They stay sorted by key.
func AddShare(shares []model.Share, pool model.Pool, weight int32) []model.Share {
	i, found := slices.BinarySearchFunc(shares, pool.Key, func(s model.Share, key string) int {
		return cmp.Compare(s.Key, key)
	})
	if !found {
		shares = slices.Insert(shares, i, model.Share{Pool: pool})
	}
	shares[i].Weight += weight
	return shares
}

// Split returns the pool that divides requests among shares. name tells it from other routes' splits of the same
// Services. Its key does not depend on the weights, so changing those builds nothing.
func (f Finder) Split(protocol model.Protocol, shares []model.Share, name ...string) (model.Pool, error) {
	first := shares[0].Pool
	switch {
	case len(shares) == 1:
		return first, nil
	case f.Limits.MaxShares > 0 && len(shares) > f.Limits.MaxShares:
		return model.Pool{}, fmt.Errorf(
			"on this cloud a rule has %s at most",
			plural.Count(f.Limits.MaxShares, "backend"),
		)
	}
	shares = slices.Clone(shares)
	for i, share := range shares {
		if share.TLS != first.TLS || share.Version != first.Version {
			return model.Pool{}, errors.New("the backends of one rule must all be valid and speak the same protocol, " +
				"if one has TLS or HTTP/2")
		}
		if f.Limits.MixesServices && share.CA != first.CA {
			return model.Pool{}, errors.New("on this cloud the backends of one rule share a pool, " +
				"so their certificates must be checked against the same CA")
		}
		// A client that stayed with its member would go on reaching a canary that has lost its weight.
		shares[i].Affinity = model.Affinity{}
		name = append(name, share.Key)
	}
	split := model.Pool{
		Key:      strings.ToLower(string(protocol)) + "_split_" + model.Hash(name...),
		Protocol: first.Protocol, Shares: shares, Mixed: f.Limits.MixesServices,
		Options: model.Options{TLS: first.TLS, CA: first.CA, Version: first.Version, TargetType: first.TargetType},
	}
	if split.Mixed && protocol == model.HTTP {
		split.Check = checkOfSplit(shares)
	}
	return split, nil
}
