import java.util.List;
import java.util.Map;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import javax.security.sasl.Sasl;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback;
import software.amazon.msk.auth.iam.IAMClientCallbackHandler;
import software.amazon.msk.auth.iam.IAMLoginModule;
import software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler;

/**
 * Prints the logins of AWS's own library, several times a second for two minutes at most, as its clock cannot be
 * set: for the default chain and for a profile, the message of AWS_MSK_IAM and then that of OAUTHBEARER.
 */
public class Signer {
    public static void main(String[] arguments) throws Exception {
        for (int round = 0; round < 600; round++) {
            sign(Map.of());
            sign(Map.of("awsProfileName", "billing"));
            Thread.sleep(200);
        }
    }

    static void sign(Map<String, String> options) throws Exception {
        var required = AppConfigurationEntry.LoginModuleControlFlag.REQUIRED;
        var iam = new IAMClientCallbackHandler();
        iam.configure(Map.of(), IAMLoginModule.MECHANISM, List.of(new AppConfigurationEntry(new IAMLoginModule().getClass().getName(), required, options)));
        var client = Sasl.createSaslClient(new String[] {IAMLoginModule.MECHANISM}, null, "kafka", "127.0.0.1", Map.of(), iam);
        System.out.println(new String(client.evaluateChallenge(new byte[0])));

        var oauth = new IAMOAuthBearerLoginCallbackHandler();
        var module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
        oauth.configure(Map.of(), "OAUTHBEARER", List.of(new AppConfigurationEntry(module, required, options)));
        var callback = new OAuthBearerTokenCallback();
        oauth.handle(new Callback[] {callback});
        System.out.println("n,,\u0001auth=Bearer " + callback.token().value() + "\u0001\u0001");
        iam.close();
        oauth.close();
    }
}
