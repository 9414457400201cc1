version: v2
lint:
  use:
    - STANDARD
  except:
    # People read and type these in grpcurl: `informerd.v1.Cache`, `ADDED`.
    - ENUM_VALUE_PREFIX
    - SERVICE_SUFFIX
breaking:
  use:
    - FILE
