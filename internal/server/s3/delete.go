package s3

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/mount"
)

const deletesAtOnce = 16

func (g *gateway) delete(tree mount.Tree, key, version *string, conditions backend.ObjectDeletePreconditions) (err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	var condition mount.Condition
	if conditions.IsSet() {
		condition = func(current *blob.Object) error {
			if current == nil {
				return nil
			}
			return backend.EvaluateObjectDeletePreconditions(current.ETag(), current.Modified, current.Size, conditions)
		}
	}
	if err := checkVersion(version); err != nil {
		return err
	}
	return tree.Delete(g.ctx, aws.ToString(key), condition)
}

func (g *gateway) DeleteObject(ctx context.Context, input *s3.DeleteObjectInput) (_ *s3.DeleteObjectOutput, err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	if err == nil {
		err = g.delete(tree, input.Key, input.VersionId, backend.ObjectDeletePreconditions{IfMatch: input.IfMatch, IfMatchLastModTime: input.IfMatchLastModifiedTime, IfMatchSize: input.IfMatchSize})
	}
	return &s3.DeleteObjectOutput{}, err
}

func (g *gateway) DeleteObjects(ctx context.Context, input *s3.DeleteObjectsInput) (result s3response.DeleteResult, err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	if err != nil {
		return result, err
	}
	var deleting errgroup.Group
	deleting.SetLimit(deletesAtOnce)
	failures := make([]error, len(input.Delete.Objects))
	for i, o := range input.Delete.Objects {
		deleting.Go(func() error {
			failures[i] = g.delete(tree, o.Key, o.VersionId, backend.ObjectDeletePreconditions{IfMatch: o.ETag, IfMatchLastModTime: o.LastModifiedTime, IfMatchSize: o.Size})
			return nil
		})
	}
	_ = deleting.Wait() // each has its own answer
	for i, o := range input.Delete.Objects {
		if failure, failed := errors.AsType[s3err.S3Error](failures[i]); failed {
			result.Error = append(result.Error, types.Error{Key: o.Key, Code: new(failure.BaseError().Code), Message: new(failure.BaseError().Description)})
		} else {
			result.Deleted = append(result.Deleted, types.DeletedObject{Key: o.Key, VersionId: o.VersionId})
		}
	}
	return result, nil
}
