package s3

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
)

// owner is that of every bucket and object.
const owner = "freshet"

var errBucketsAreMounts = fault.New(fault.AccessDenied, "a bucket is a mount; make or remove one with `freshet fs`, or CREATE MOUNT and DROP MOUNT")

func (g *gateway) ListBuckets(ctx context.Context, input s3response.ListBucketsInput) (result s3response.ListAllMyBucketsResult, err error) {
	defer g.restate(&err, s3err.ErrNoSuchBucket)
	s, err := g.visitor(ctx)
	if err != nil {
		return result, err
	}
	mounts, err := s.Mounts()
	result.Owner, result.Prefix = s3response.CanonicalUser{ID: owner}, input.Prefix
	for _, m := range mounts {
		if listed := &result.Buckets.Bucket; m.Name <= input.ContinuationToken || !strings.HasPrefix(m.Name, input.Prefix) {
			continue
		} else if len(*listed) == int(input.MaxBuckets) {
			result.ContinuationToken = (*listed)[len(*listed)-1].Name
		} else {
			*listed = append(*listed, s3response.ListAllMyBucketsEntry{Name: m.Name, BucketRegion: region, CreationDate: g.service.Started})
		}
	}
	return result, err
}

func (g *gateway) find(ctx context.Context, bucket *string) (err error) {
	defer g.restate(&err, s3err.ErrNoSuchBucket)
	if *bucket == catalog.LakeBucket {
		_, err = g.visitor(ctx)
	} else {
		_, err = g.tree(ctx, bucket, auth.Read|auth.Write)
	}
	return err
}

func (g *gateway) HeadBucket(ctx context.Context, input *s3.HeadBucketInput) (*s3.HeadBucketOutput, error) {
	return &s3.HeadBucketOutput{}, g.find(ctx, input.Bucket)
}

// CreateBucket succeeds for one that exists, since some clients ask before each upload.
func (g *gateway) CreateBucket(ctx context.Context, input *s3.CreateBucketInput, _ []byte) error {
	if g.find(ctx, input.Bucket) == nil {
		return nil
	}
	return g.DeleteBucket(ctx, *input.Bucket)
}

func (g *gateway) DeleteBucket(context.Context, string) error {
	err := errBucketsAreMounts
	g.restate(&err, s3err.ErrNoSuchBucket)
	return err
}

// The library asks for what follows on its way to other calls. It is the same for any name.

func (*gateway) GetBucketAcl(context.Context, *s3.GetBucketAclInput) ([]byte, error) { //nolint:revive // the interface has this name
	return []byte(`{"Owner":"` + owner + `"}`), nil
}

func (*gateway) GetBucketPolicy(context.Context, string) ([]byte, error) {
	return nil, s3err.GetAPIError(s3err.ErrNoSuchBucketPolicy)
}

func (*gateway) GetBucketCors(context.Context, string) ([]byte, error) {
	return nil, s3err.GetAPIError(s3err.ErrNoSuchCORSConfiguration)
}

func (*gateway) GetBucketVersioning(context.Context, string) (s3response.GetBucketVersioningOutput, error) {
	return s3response.GetBucketVersioningOutput{}, nil
}

func (*gateway) GetObjectLockConfiguration(context.Context, string) ([]byte, error) {
	return nil, s3err.GetAPIError(s3err.ErrObjectLockConfigurationNotFound)
}
