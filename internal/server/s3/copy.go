package s3

import (
	"cmp"
	"context"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/mount"
)

// openCopy reads the source of a copy, all of it unless a range is given.
func (g *gateway) openCopy(ctx context.Context, source, wanted *string, conditions backend.PreConditions) (*cache.Reader, error) {
	bucket, key, version, err := backend.ParseCopySource(*source)
	if err = cmp.Or(err, checkVersion(&version)); err != nil {
		return nil, err
	}
	tree, err := g.source(ctx, &bucket, &key)
	if err != nil {
		return nil, err
	}
	reader, err := tree.Read(g.ctx, key, func(object blob.Object) (span cache.Span, err error) {
		if span.Offset, span.Length, err = backend.ParseCopySourceRange(object.Size, aws.ToString(wanted)); span.Length > maxObjectBytes {
			err = s3err.GetCopySourceObjectTooLargeErr(maxObjectBytes)
		} else if _, _, malformed := backend.ParseCopySourceRange(1<<62, aws.ToString(wanted)); err != nil && malformed == nil {
			err = s3err.GetInvalidRangeErr(*wanted, object.Size)
		}
		return span, cmp.Or(backend.EvaluateCopySourcePreconditions(object.ETag(), object.Modified, conditions), err)
	})
	g.restate(&err, s3err.ErrNoSuchKey)
	return reader, err
}

func copying(reader *cache.Reader) func(io.Writer) error {
	return func(to io.Writer) error {
		_, err := reader.WriteTo(to)
		return err
	}
}

func (g *gateway) CopyObject(ctx context.Context, input s3response.CopyObjectInput) (out s3response.CopyObjectOutput, err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	asked, invalid := given(input.Metadata, input.Tagging, input.ContentType, input.ContentEncoding, input.ContentDisposition, input.ContentLanguage, input.CacheControl, input.Expires)
	if err = cmp.Or(err, invalid); err != nil {
		return out, err
	}
	reader, err := g.openCopy(ctx, input.CopySource, nil, backend.PreConditions{
		IfMatch: input.CopySourceIfMatch, IfNoneMatch: input.CopySourceIfNoneMatch, IfModSince: input.CopySourceIfModifiedSince, IfUnmodeSince: input.CopySourceIfUnmodifiedSince,
	})
	if err != nil {
		return out, err
	}
	defer reader.Close()
	attributes, tags := reader.Attributes.Given(true), reader.Attributes[blob.Tags]
	if input.TaggingDirective == types.TaggingDirectiveReplace {
		tags = asked[blob.Tags]
	}
	if input.MetadataDirective == types.MetadataDirectiveReplace {
		attributes = asked
	} else if bucket, key, _, _ := backend.ParseCopySource(*input.CopySource); bucket == *input.Bucket && key == *input.Key {
		return out, s3err.GetAPIError(s3err.ErrInvalidCopyDest)
	}
	algorithm, _ := reader.Attributes.Checksum()
	err = spooled(tree, cmp.Or(string(input.ChecksumAlgorithm), algorithm), copying(reader), func(spool *mount.Spool, checksum blob.Attributes) error {
		made, err := tree.Write(g.ctx, *input.Key, spool, attributes.With(whole(checksum)).With(blob.Attributes{blob.Tags: tags}), conditionOf(input.IfMatch, input.IfNoneMatch))
		out.CopyObjectResult = &s3response.CopyObjectResult{ETag: quoted(made.ETag()), LastModified: &made.Modified, ChecksumType: types.ChecksumType(whole(checksum)[blob.ChecksumType])}
		checksum.PutChecksum(out.CopyObjectResult)
		return err
	})
	return out, err
}
