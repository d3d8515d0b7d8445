package s3

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/mount"
)

// given returns the attributes of a request. headers are in the order of blob.ContentHeaders.
func given(metadata map[string]string, tagging *string, headers ...*string) (blob.Attributes, error) {
	attributes := blob.Attributes{blob.Tags: aws.ToString(tagging)}
	for i, name := range blob.ContentHeaders {
		attributes[name] = aws.ToString(headers[i])
	}
	// That is how the request came, and not what the object is.
	codings := slices.DeleteFunc(strings.Split(attributes["content-encoding"], ","), func(coding string) bool { return strings.TrimSpace(coding) == utils.AwsChunkedEncoding })
	attributes["content-encoding"] = strings.TrimSpace(strings.Join(codings, ","))
	for name, value := range metadata {
		attributes[blob.MetadataPrefix+strings.ToLower(name)] = value
	}
	_, err := backend.ParseObjectTags(attributes[blob.Tags])
	return attributes.With(nil), err
}

// conditionOf is that of a write; nil if it has none.
func conditionOf(ifMatch, ifNoneMatch *string) mount.Condition {
	if ifMatch == nil && ifNoneMatch == nil {
		return nil
	}
	return func(current *blob.Object) error {
		if current == nil && ifMatch != nil {
			return s3err.GetAPIError(s3err.ErrNoSuchKey)
		} else if current == nil {
			return nil
		}
		err := backend.EvaluatePreconditions(current.ETag(), current.Modified, backend.PreConditions{IfMatch: ifMatch, IfNoneMatch: ifNoneMatch})
		if errors.Is(err, s3err.GetAPIError(s3err.ErrNotModified)) {
			return s3err.GetPreconditionFailedErr(s3err.ConditionIfNoneMatch)
		}
		return err
	}
}

// whole says of a checksum, if there is one, that it is of all of the object.
func whole(checksum blob.Attributes) blob.Attributes {
	if checksum == nil {
		return nil
	}
	return checksum.With(blob.Attributes{blob.ChecksumType: string(types.ChecksumTypeFullObject)})
}

func (g *gateway) PutObject(ctx context.Context, input s3response.PutObjectInput) (out s3response.PutObjectOutput, err error) {
	defer g.restate(&err, s3err.ErrNoSuchBucket)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	attributes, invalid := given(input.Metadata, input.Tagging, input.ContentType, input.ContentEncoding, input.ContentDisposition, input.ContentLanguage, input.CacheControl, input.Expires)
	if err = cmp.Or(err, invalid); err != nil {
		return out, err
	}
	err = receive(tree, &input, input.Body, input.ContentLength, string(input.ChecksumAlgorithm), func(spool *mount.Spool, checksum blob.Attributes) error {
		made, err := tree.Write(g.ctx, *input.Key, spool, attributes.With(whole(checksum)), conditionOf(input.IfMatch, input.IfNoneMatch))
		if err == nil {
			out = s3response.PutObjectOutput{ETag: *quoted(made.ETag()), ChecksumType: types.ChecksumType(whole(checksum)[blob.ChecksumType])}
			checksum.PutChecksum(&out)
		}
		return err
	})
	return out, err
}

func (g *gateway) PutObjectTagging(ctx context.Context, bucket, key, version string, tags map[string]string) (err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	tree, err := g.tree(ctx, &bucket, auth.Write)
	if err = cmp.Or(err, checkVersion(&version)); err != nil {
		return err
	}
	all := url.Values{}
	for name, value := range tags {
		all.Set(name, value)
	}
	return tree.Annotate(g.ctx, key, blob.Attributes{blob.Tags: all.Encode()})
}

func (g *gateway) DeleteObjectTagging(ctx context.Context, bucket, key, version string) error {
	return g.PutObjectTagging(ctx, bucket, key, version, nil)
}
