package s3

import (
	"cmp"
	"context"
	"encoding/base64"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/fault"
)

// listing is what all forms of one have. next is the key to go on after; "" at the end.
type listing struct {
	objects  []s3response.Object
	prefixes []types.CommonPrefix
	next     string
}

func quoted(etag string) *string { return new(`"` + etag + `"`) }

// optional leaves an empty text out of an answer.
var optional = backend.GetPtrFromString

func (g *gateway) list(ctx context.Context, bucket, prefix, delimiter *string, after string, limit *int32, owned bool) (l listing, err error) {
	defer g.restate(&err, s3err.ErrNoSuchBucket)
	tree, err := g.tree(ctx, bucket, auth.Read)
	if err != nil {
		return l, err
	}
	page, err := tree.Page(g.ctx, blob.Query{Prefix: aws.ToString(prefix), Delimiter: aws.ToString(delimiter), After: after, Limit: int(aws.ToInt32(limit))})
	for _, object := range page.Objects {
		if page.More {
			l.next = object.Key
		}
		if object.Folder {
			l.prefixes = append(l.prefixes, types.CommonPrefix{Prefix: &object.Key})
			continue
		}
		listed := s3response.Object{Key: &object.Key, ETag: quoted(object.ETag()), Size: &object.Size, LastModified: &object.Modified, StorageClass: types.ObjectStorageClassStandard}
		if owned {
			listed.Owner = &types.Owner{ID: new(owner)}
		}
		l.objects = append(l.objects, listed)
	}
	return l, err
}

func (g *gateway) ListObjects(ctx context.Context, input *s3.ListObjectsInput) (s3response.ListObjectsResult, error) {
	l, err := g.list(ctx, input.Bucket, input.Prefix, input.Delimiter, aws.ToString(input.Marker), input.MaxKeys, true)
	return s3response.ListObjectsResult{
		Name: input.Bucket, Prefix: input.Prefix, Delimiter: optional(aws.ToString(input.Delimiter)), Marker: input.Marker, MaxKeys: input.MaxKeys,
		Contents: l.objects, CommonPrefixes: l.prefixes, IsTruncated: new(l.next != ""), NextMarker: optional(l.next),
	}, err
}

func (g *gateway) ListObjectsV2(ctx context.Context, input *s3.ListObjectsV2Input) (result s3response.ListObjectsV2Result, err error) {
	defer g.restate(&err, s3err.ErrNoSuchBucket)
	after, err := base64.RawURLEncoding.DecodeString(aws.ToString(input.ContinuationToken))
	if err != nil {
		return result, fault.New(fault.Invalid, "the continuation token is not one that a listing has given")
	}
	l, err := g.list(ctx, input.Bucket, input.Prefix, input.Delimiter, cmp.Or(string(after), aws.ToString(input.StartAfter)), input.MaxKeys, aws.ToBool(input.FetchOwner))
	return s3response.ListObjectsV2Result{
		Name: input.Bucket, Prefix: input.Prefix, Delimiter: optional(aws.ToString(input.Delimiter)), StartAfter: optional(aws.ToString(input.StartAfter)), MaxKeys: input.MaxKeys,
		Contents: l.objects, CommonPrefixes: l.prefixes, KeyCount: new(int32(len(l.objects) + len(l.prefixes))), IsTruncated: new(l.next != ""),
		ContinuationToken: input.ContinuationToken, NextContinuationToken: optional(base64.RawURLEncoding.EncodeToString([]byte(l.next))),
	}, err
}

// onlyVersion is the id of an object in a bucket without versions.
const onlyVersion = "null"

func (g *gateway) ListObjectVersions(ctx context.Context, input *s3.ListObjectVersionsInput) (s3response.ListVersionsResult, error) {
	l, err := g.list(ctx, input.Bucket, input.Prefix, input.Delimiter, aws.ToString(input.KeyMarker), input.MaxKeys, true)
	result := s3response.ListVersionsResult{
		Name: input.Bucket, Prefix: input.Prefix, Delimiter: optional(aws.ToString(input.Delimiter)), KeyMarker: input.KeyMarker, VersionIdMarker: input.VersionIdMarker, MaxKeys: input.MaxKeys,
		CommonPrefixes: l.prefixes, IsTruncated: new(l.next != ""), NextKeyMarker: optional(l.next),
	}
	if l.next != "" {
		result.NextVersionIdMarker = new(onlyVersion)
	}
	for _, o := range l.objects {
		result.Versions = append(result.Versions, s3response.ObjectVersion{
			Key: o.Key, ETag: o.ETag, Size: o.Size, LastModified: o.LastModified, Owner: o.Owner, VersionId: new(onlyVersion), IsLatest: new(true), StorageClass: types.ObjectVersionStorageClassStandard,
		})
	}
	return result, err
}

// checkVersion refuses a request for any other.
func checkVersion(id *string) error {
	if id := aws.ToString(id); id != "" && id != onlyVersion {
		return fault.New(fault.Invalid, "a mount has no versions")
	}
	return nil
}
